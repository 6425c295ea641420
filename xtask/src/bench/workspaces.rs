//! Workspaces on an image of 10,000 files.

use std::cell::Cell;

use anyhow::Result;

use super::rig::Target::{AtLeast, AtMost};
use super::rig::{Job, Rig, baseline, command, job, medians, output, race, row, shell};

const FILL: &str = "for dir in usr/share/{1..100}; do mkdir -p $dir; head -c 409600 /dev/urandom | split -b 4096 - $dir/; done";

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let project = rig.project("images")?;
    shell(&project, &format!("mkdir ~/root; cd ~/root; {}; {FILL}", crate::scratch::COPY_SHELL))?;
    output(&mut rig.sbx(&project, "image build big --tier 0 --from ../root"))?;

    let count = Cell::new(0);
    let next = || count.replace(count.get() + 1);
    let copy: Job<'_> = Box::new(|| {
        output(command(&project, "cp").args(["-a", "../root", &format!("../copy{}", next())]))
            .map(drop)
    });
    let create = |name: &str| {
        job(rig.sbx(&project, &format!("workspace create {name} --image big")))()?;
        job(rig.sbx(&project, &format!("run -w {name} -- /bin/true")))()
    };
    let times = medians(
        rig.rounds.div_ceil(80),
        &mut [copy, Box::new(|| create(&format!("w{}", next())))],
    )?;
    row(
        "Creating a workspace and running in it",
        Some(times[1]),
        times[0] / times[1],
        "x faster than `cp -a`",
        AtLeast(30.0),
    );

    create("kept")?;
    let kibibytes: f64 =
        shell(&project, "unshare -Ur du -sk ~/.local/share/sbx/workspaces/kept | cut -f1")?
            .trim()
            .parse()?;
    row("Its size on disk", None, kibibytes / 1024.0, " MiB", AtMost(1.0));

    shell(&project, "rm -rf ../copy*; sync")?;
    let later = || rig.sbx(&project, "run -w kept -- /bin/true");
    let [base, usual] = race(rig.rounds, [baseline(&project), later()])?;
    row("A later run in it", Some(usual), usual / base, "x baseline", AtMost(0.85));

    // Each run meets fresh dirty data, since one that syncs the disk would clear it for the rest.
    let mut dirty = Vec::new();
    for _ in 0..7 {
        shell(&project, "rm -f ../dirty; head -c 1G /dev/zero > ../dirty")?;
        let began = std::time::Instant::now();
        job(later())()?;
        dirty.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    dirty.sort_by(f64::total_cmp);
    shell(&project, "rm ../dirty")?;
    row(
        "with 1 GB of dirty data on the disk",
        Some(dirty[3]),
        dirty[3] / usual,
        "x its usual time",
        AtMost(2.0),
    );
    Ok(())
}
