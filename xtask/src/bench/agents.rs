//! Instances, and changes that are held for review.

use std::time::Duration;

use anyhow::{Context, Result};

use super::rig::Target::{self, AtMost};
use super::rig::{Rig, baseline, command, mebibytes, output, own_processes, race, row, shell};

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let small = rig.project("small")?;
    output(&mut rig.sbx(&small, "start bench --idle-timeout 5m"))?;
    let measured = measure_instance(rig, &small);
    output(&mut rig.sbx(&small, "stop bench"))?;
    measured?;

    let printed = output(command(&small, rig.path("bin/instance")).arg(rig.rounds.to_string()))?;
    let times: Vec<f64> =
        printed.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok()).collect();
    let [bare, inside] = times[..] else { anyhow::bail!("the example printed {printed:?}") };
    row(
        "A command in an instance, from the library",
        Some(inside),
        inside / bare,
        "x a bare spawn",
        AtMost(1.5),
    );

    let large = rig.project("large")?;
    shell(&large, "for dir in files/{1..100}; do mkdir -p $dir; touch $dir/{1..1000}; done; sync")?;
    for (what, args) in [("`--cow`", "run --cow -- touch new"), ("`sbx diff`", "diff")] {
        let [small, large] =
            race(rig.rounds.div_ceil(2), [rig.sbx(&small, args), rig.sbx(&large, args)])?;
        row(
            &format!("{what} in a project of 100,000 files"),
            Some(large),
            large / small,
            "x in a small one",
            Target::None,
        );
    }
    Ok(())
}

fn measure_instance(rig: &Rig, project: &std::path::Path) -> Result<()> {
    let [base, exec] =
        race(rig.rounds, [baseline(project), rig.sbx(project, "exec bench -- /bin/true")])?;
    row("`sbx exec`", Some(exec), exec / base, "x baseline", AtMost(0.35));

    std::thread::sleep(Duration::from_millis(300));
    let processes = own_processes()?;
    let private =
        processes.iter().map(|&pid| mebibytes(pid, "status", "RssAnon")).sum::<Result<f64>>()?;
    row("An idle instance, all its processes", None, private, " MiB private", AtMost(4.0));
    let nanoseconds = || {
        let tasks = processes.iter().flat_map(|pid| {
            std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten()
        });
        let spent = tasks.map(|task| {
            std::fs::read_to_string(task.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        });
        spent.sum::<Option<f64>>().context("the kernel keeps no scheduler statistics")
    };
    let before = nanoseconds()?;
    std::thread::sleep(Duration::from_secs(2));
    row(
        "The same, over two seconds",
        None,
        (nanoseconds()? - before) / 1e6,
        " ms of CPU",
        AtMost(0.0),
    );
    Ok(())
}
