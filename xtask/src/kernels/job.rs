//! What a guest is sent: sbx, test programs, and a script that runs them on each host.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::host::Host;
use super::steps::{self, quote};
use super::{Kernels, qemu, store};
use crate::workspace;

pub(super) struct Job(TempDir);

impl Job {
    pub(super) fn new(task: &Kernels, hosts: &[Host]) -> Result<Self> {
        let job = Self(tempfile::Builder::new().prefix("sbx-k").tempdir_in("/var/tmp")?);
        fs::create_dir(job.path(""))?;
        let tests = task.test.as_deref().map_or(vec!["guest", "conformance"], |name| vec![name]);
        let mut cargo = workspace::cargo();
        // With the whole workspace's features, which `.ci/run` has built already.
        cargo.args(["test", "--quiet", "--no-run", "--workspace"]);
        cargo.args(tests.iter().flat_map(|name| ["--test", name]));
        let programs = workspace::build_all(&mut cargo)?;
        for (name, program) in &programs {
            job.add(program, name)?;
        }
        for file in task.file.iter().chain(&task.script) {
            job.add(file, file.file_name().unwrap_or_default())?;
        }
        if !task.quick {
            crate::bench::provide_rust(&job.path(""))?;
        }
        let (_, sbx) =
            programs.iter().find(|(name, _)| name == "sbx").context("no sbx was built")?;
        let mut script = format!("SBX_BUILT={}\n{}", quote(sbx), include_str!("guest.sh"));
        for &host in hosts {
            let abi = host.imitated_abi.map_or(Ok(0), |abi| job.imitate(abi).map(|()| abi))?;
            script += &format!("play {host} {abi} {}\n", u8::from(host.is_barred));
            script += &steps::script(task, host);
        }
        fs::write(job.path("job.sh"), format!("{script}echo; echo {}$failed\n", qemu::STATUS))?;
        Ok(job)
    }

    /// Gives the image of `/job`.
    pub(super) fn pack(&self) -> Result<PathBuf> {
        let image = self.0.path().join("job.img");
        store::pack(&self.path(""), &image).map(|()| image)
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join("job").join(name)
    }

    fn add(&self, file: &Path, name: impl AsRef<Path>) -> Result<()> {
        fs::copy(file, self.path(name)).map(drop).with_context(|| format!("cannot copy {file:?}"))
    }

    fn imitate(&self, abi: u32) -> Result<()> {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", &format!("-DCAP={abi}"), "-o"]);
        cc.arg(self.path(format!("abi{abi}.so")));
        workspace::run(cc.arg(workspace::root().join("crates/sbx-cli/tests/conformance/abi.c")))
    }
}
