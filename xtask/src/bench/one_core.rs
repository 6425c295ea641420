//! The time to run `/bin/true` where no second core takes any of the work, as on a busy host.

use anyhow::Result;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;

use super::rig::{Rig, Target, baseline, race, row};

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let plain = rig.project("plain")?;
    let run = |flags| rig.sbx(&plain, &format!("run {flags} -- /bin/true"));
    let commands = [baseline(&plain), run(""), run("--engine landlock"), run("--engine bwrap")];

    // The commands inherit this thread's affinity.
    let (this, mut one) = (Pid::from_raw(0), CpuSet::new());
    let all = sched_getaffinity(this)?;
    one.set(sched_getcpu()?)?;
    sched_setaffinity(this, &one)?;
    let times = race(rig.rounds, commands);
    sched_setaffinity(this, &all)?;

    let [base, native, landlock, bwrap] = times?;
    for (what, millis, target) in [
        ("On one core: the baseline", base, Target::None),
        ("On one core: `sbx run`", native, Target::AtMost(0.92)),
        ("On one core: `--engine landlock`", landlock, Target::None),
        ("On one core: `--engine bwrap`", bwrap, Target::None),
    ] {
        row(what, Some(millis), millis / base, "x baseline", target);
    }
    Ok(())
}
