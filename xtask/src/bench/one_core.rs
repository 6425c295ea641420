//! The time to run `/bin/true` where no second core takes any of the work, as on a busy host.

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::rig::{Rig, Target, baseline, output, race, row};

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let plain = rig.project("plain")?;
    let run = |flags| rig.sbx(&plain, &format!("run {flags} -- /bin/true"));
    let exec = rig.sbx(&plain, "exec one-core -- /bin/true");
    let commands =
        [baseline(&plain), run(""), run("--engine landlock"), run("--engine bwrap"), exec];

    // The commands inherit this thread's affinity.
    let (this, mut one) = (Pid::from_raw(0), CpuSet::new());
    let all = sched_getaffinity(this)?;
    one.set(sched_getcpu()?)?;
    sched_setaffinity(this, &one)?;
    output(&mut rig.sbx(&plain, "start one-core"))?;
    let times = race(rig.rounds, commands);
    output(&mut rig.sbx(&plain, "stop one-core"))?;
    sched_setaffinity(this, &all)?;

    let [base, native, landlock, bwrap, exec] = times?;
    for (what, millis, target) in [
        ("On one core: the baseline", base, Target::None),
        ("On one core: `sbx run`", native, Target::AtMost(0.7)),
        ("On one core: `--engine landlock`", landlock, Target::AtMost(0.6)),
        ("On one core: `--engine bwrap`", bwrap, Target::None),
        ("On one core: `sbx exec`", exec, Target::AtMost(0.35)),
    ] {
        row(what, Some(millis), millis / base, "x baseline", target);
    }
    Ok(())
}
