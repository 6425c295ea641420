//! The Python package, on every core and on one.

use std::collections::HashMap;

use anyhow::{Context, Result};
use nix::sched::sched_getcpu;
use nix::unistd::{getgid, getuid};

use super::rig::Target::{self, AtLeast, AtMost};
use super::rig::{Rig, baseline, command, output, row};

/// Ray looks for cloud metadata, so it gets a network with nothing but loopback.
const OFFLINE: &str = r#"/usr/sbin/ip link set lo up; exec unshare --map-user "$@""#;

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let one = sched_getcpu()?.to_string();
    for (prefix, pin) in [("Python", &[][..]), ("Python, on one core", &["taskset", "-c", &one])] {
        let show = |what: &str, millis, value, unit, target| {
            row(&format!("{prefix}: {what}"), millis, value, unit, target)
        };
        let times = part(rig, pin, "commands")?;
        for (what, key, base, unit, target) in [
            (
                "a command in a live sandbox",
                "live",
                "subprocess",
                "x `subprocess.run`",
                AtMost(1.5),
            ),
            ("`docker exec`", "docker", "subprocess", "x `subprocess.run`", Target::None),
            ("a fresh sandbox and a command", "fresh", "baseline", "x baseline", AtMost(0.6)),
            ("the same with sandlock", "sandlock", "baseline", "x baseline", Target::None),
        ] {
            match times.get(key) {
                Some(&own) => show(what, Some(own), own / times[base], unit, target),
                None => println!("| {prefix}: {what} | | not measured: there is no daemon | |"),
            }
        }
        let times = part(rig, pin, "files")?;
        for (what, millis) in [("writing 100 MB", times["write"]), ("reading it", times["read"])] {
            show(what, Some(millis), 100_000.0 / millis, " MB/s", AtLeast(200.0));
        }
        show("the memory that this adds", None, times["growth"], " MiB", Target::None);

        let (uid, gid) = (getuid().to_string(), getgid().to_string());
        let offline = ["unshare", "-rn", "sh", "-ec", OFFLINE, "sh", &uid, "--map-group", &gid];
        let times = part(rig, &[pin, &offline].concat(), "ray")?;
        let own = times["confined"];
        show("1,000 tasks on Ray", Some(own), own / times["plain"], "x plain tasks", AtMost(1.5));
    }
    Ok(())
}

/// Runs one part of the script, under the programs of `wrapper`.
fn part(rig: &Rig, wrapper: &[&str], name: &str) -> Result<HashMap<String, f64>> {
    let sdk = std::env::var("SBX_TEST_SDK").context("run .ci/install-sdk, and source .ci/env")?;
    let project = rig.project("plain")?;
    let (mut python, baseline) = (command(&project, "env"), baseline(&project));
    python.args(wrapper).arg(format!("{sdk}/frameworks/bin/python"));
    python.args(["-c", include_str!("python.py"), name]);
    python.arg(baseline.get_program()).args(baseline.get_args());
    python.env("PYTHONPATH", rig.path("")).env("SBX_BINARY", rig.path("bin/sbx"));
    python.env("ROUNDS", rig.rounds.to_string()).env("RAY_USAGE_STATS_ENABLED", "0");
    if let Ok(host) = std::env::var("DOCKER_HOST") {
        python.env("DOCKER_HOST", host).env("IMAGE", sbx_testkit::Docker::IMAGE);
    }
    Ok(serde_json::from_str(output(&mut python)?.lines().last().unwrap_or_default())?)
}
