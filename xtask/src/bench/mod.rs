//! `cargo xtask bench`: every speed target, as a ratio within one run.

mod agents;
mod containers;
mod held;
mod https;
mod jobs;
mod load;
mod network;
mod one_core;
mod platform;
mod python;
mod rig;
mod sizes;
mod startup;
mod workspaces;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;
pub(crate) use jobs::provide_rust;
use rig::Rig;
use sbx_testkit::Docker;

use crate::{scratch, workspace};

#[derive(clap::Args)]
pub(crate) struct Bench {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// How often each start-up is timed
    #[arg(long, default_value_t = 400)]
    rounds: usize,
    /// The program to measure [default: a release build]
    #[arg(long)]
    sbx: Option<PathBuf>,
    /// The scratch folder, once this runs as an ordinary user
    #[arg(long, hide = true)]
    rig: Option<PathBuf>,
    #[arg(last = true, hide = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Startup,
    /// `sbx run` and the baseline, pinned to one core
    OneCore,
    Load,
    Workspaces,
    Network,
    /// `--secret-host`, against nginx
    Https,
    Agents,
    /// Calls with 10,000 and 100,000 changes held
    Held,
    /// Large output and long configurations
    Sizes,
    /// Projects in five languages, from install to test, inside against outside
    Jobs,
    /// Starts a daemon of its own, which needs root, or uses SBX_TEST_DOCKER_HOST
    Docker,
    /// Imports and forks, beside that daemon; needs SBX_TEST_DEBIAN_ROOT
    Platform,
    /// The Python package, beside that daemon, sandlock and plain Ray; needs SBX_TEST_SDK
    Python,
    /// One half of `startup`, in a namespace that allows no other
    #[value(hide = true)]
    Fallback,
    /// The client that `network` runs inside a sandbox
    #[value(hide = true)]
    Client,
    /// Runs the command after `--`, and prints its peak memory
    #[value(hide = true)]
    Peak,
}

impl Bench {
    pub(crate) fn run(self) -> Result<()> {
        let is_listed = |part: &Part| part.to_possible_value().is_some_and(|it| !it.is_hide_set());
        let all: Vec<_> = Part::value_variants().iter().copied().filter(is_listed).collect();
        let parts = if self.parts.is_empty() { &all } else { &self.parts };
        let Some(dir) = self.rig else { return prepare(parts, self.sbx) };
        let rig = Rig::new(dir, self.rounds);
        parts.iter().try_for_each(|part| match part {
            Part::Startup => startup::measure(&rig),
            Part::OneCore => one_core::measure(&rig),
            Part::Load => load::measure(&rig),
            Part::Workspaces => workspaces::measure(&rig),
            Part::Network => network::measure(&rig),
            Part::Https => https::measure(&rig),
            Part::Agents => agents::measure(&rig),
            Part::Held => held::measure(&rig),
            Part::Sizes => sizes::measure(&rig),
            Part::Jobs => jobs::measure(&rig),
            Part::Docker => containers::measure(&rig),
            Part::Platform => platform::measure(&rig),
            Part::Python => python::measure(&rig),
            Part::Fallback => startup::measure_fallback(&rig),
            Part::Client => network::be_client(),
            Part::Peak => rig::print_peak(&self.command),
        })
    }
}

/// Builds, and starts this task again as an ordinary user.
fn prepare(parts: &[Part], sbx: Option<PathBuf>) -> Result<()> {
    let sbx = sbx.map_or_else(|| workspace::build_release(&["--package", "sbx-cli"]), Ok)?;
    let mut programs = vec![("sbx", sbx), ("xtask", std::env::current_exe()?)];
    if parts.contains(&Part::Agents) {
        let example =
            workspace::build_release(&["--package", "sbx-exec", "--example", "instance"])?;
        programs.push(("instance", example));
    }
    let scratch = scratch::Scratch::new(&programs)?;
    if parts.contains(&Part::Jobs) {
        jobs::provide_rust(scratch.path())?;
    }
    if parts.contains(&Part::Python) {
        crate::scratch::copy_python_package(scratch.path())?;
    }
    println!("| What | Median | Result | Target |\n|---|---|---|---|");
    let mut again = Command::new(scratch.path().join("bin/xtask"));
    again
        .args(std::env::args_os().skip(1))
        .arg("--rig")
        .arg(scratch.path())
        .current_dir(scratch.path());
    let needs_docker =
        [Part::Docker, Part::Platform, Part::Python].iter().any(|it| parts.contains(it));
    let docker = needs_docker.then(Docker::get).flatten();
    again.env_remove("DOCKER_HOST").envs(docker.map(|docker| ("DOCKER_HOST", docker.host())));
    if let Some(id) = scratch::ordinary_id() {
        again.uid(id).gid(id);
    }
    workspace::run(&mut again)
}
