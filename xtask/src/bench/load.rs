//! Running under load: many system calls, many sandboxes, and memory.

use std::io::Read;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::rig::Target::AtMost;
use super::rig::{
    Job, Rig, baseline, command, mebibytes, medians, own_processes, race, row, shell,
};

const HEAVY: &str =
    "find files -type f -print0 | xargs -0 cat; for n in $(seq 300); do /bin/true; done";

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let project = rig.project("heavy")?;
    shell(&project, "for dir in files/{1..40}; do mkdir -p $dir; touch $dir/{1..1000}; done")?;
    let (mut bare, mut confined) =
        (command(&project, "/bin/bash"), rig.sbx(&project, "run -- /bin/bash"));
    bare.args(["-c", HEAVY]);
    confined.args(["-c", HEAVY]);
    let [bare, confined] = race(rig.rounds.div_ceil(16), [bare, confined])?;
    row(
        "Opening 40,000 files and spawning 300 processes",
        Some(confined),
        confined / bare,
        "x unsandboxed",
        AtMost(1.05),
    );

    let plain = rig.project("plain")?;
    let times = medians(
        rig.rounds.div_ceil(60),
        &mut [crowd(baseline(&plain)), crowd(rig.sbx(&plain, "run -- /bin/true"))],
    )?;
    row("200 runs at once", Some(times[1]), times[1] / times[0], "x baseline", AtMost(1.0));

    let mut waiting = rig
        .sbx(&plain, "run -c")
        .arg("echo; exec cat")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    waiting.stdout.as_mut().context("it is piped")?.read_exact(&mut [0])?;
    let sizes = own_processes()?
        .into_iter()
        .map(|pid| mebibytes(pid, "status", "VmRSS"))
        .collect::<Result<Vec<_>>>()?;
    waiting.wait()?;
    row(
        "The larger of sbx's two processes",
        None,
        sizes.into_iter().reduce(f64::max).context("sbx is running")?,
        " MiB resident",
        AtMost(6.0),
    );
    Ok(())
}

fn crowd<'a>(mut command: Command) -> Job<'a> {
    Box::new(move || {
        let children = (0..200).map(|_| command.spawn()).collect::<Result<Vec<_>, _>>()?;
        for mut child in children {
            ensure!(child.wait()?.success(), "{command:?} failed in a crowd");
        }
        Ok(())
    })
}
