//! `cargo xtask soak`: many runs at once, killed at random, and nothing left afterwards.

mod crowd;
mod faults;
mod kinds;
mod leftovers;
mod starved;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use sbx_testkit::{Run, Scene, Who};

use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Soak {
    /// How many runs there are in all
    #[arg(long, default_value_t = 10_000)]
    runs: usize,
    /// How many of them run at a time
    #[arg(long, default_value_t = 200)]
    at_once: usize,
    /// Decides which runs are killed, and when
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The program to soak [default: a release build]
    #[arg(long)]
    sbx: Option<PathBuf>,
}

impl Soak {
    pub(crate) fn run(self) -> Result<()> {
        let built = match &self.sbx {
            Some(path) => path.canonicalize()?,
            None => workspace::build_release(&["--package", "sbx-cli"])?,
        };
        let scenes: Vec<_> =
            Who::all().iter().map(|&who| prepare(&built, who)).collect::<Result<_>>()?;
        let earlier_cgroups = leftovers::cgroups();
        let marker = sbx_testkit::marker();
        let soaked = crowd::soak(&scenes, &marker, &self);
        for scene in &scenes {
            _ = ["soak", "landlocked"].map(|name| scene.sbx(&["stop", name]).run());
        }
        soaked?;
        scenes.iter().try_for_each(|scene| leftovers::check(scene, &marker))?;
        let cgroups = &leftovers::cgroups() - &earlier_cgroups;
        ensure!(cgroups.is_empty(), "cgroups are left: {cgroups:?}");
        println!("nothing was left behind, and every record opens");
        faults::check(&Scene::new(&built, Who::User), self.runs.div_ceil(100), self.seed)?;
        starved::check(&Scene::new(&built, Who::User))
    }
}

/// A scene with an image, a secret, workspaces and instances.
fn prepare(built: &std::path::Path, who: Who) -> Result<Scene> {
    // A copy of its own tells this scene's processes from any others.
    let folder = Scene::new(built, who);
    let copy = folder.path("bin/own-sbx");
    std::fs::copy(built, &copy)?;
    let scene = folder.with_sbx(copy);
    scene.init_git();
    crate::scratch::copy_python_package(&scene.path("bin"))?;
    scene.file("home/.npm/entry", "warm");
    scene.host(&format!("mkdir ~/root; cd ~/root; {}", crate::scratch::COPY_SHELL)).ok();
    scene.host(&format!("echo {} | $SBX_TEST_BIN secret set soak", kinds::SECRET)).ok();
    for args in [
        "image build tiny --tier 0 --from ../root",
        "workspace create layered --image tiny",
        "workspace create plain",
        "workspace fork layered fork",
        "start soak",
        "start landlocked --engine landlock",
    ] {
        scene.sbx(&args.split(' ').collect::<Vec<_>>()).run().ok();
    }
    Ok(scene)
}
