//! A scratch folder in which an ordinary user can run what was built.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

/// The user to become when started by root, whom the kernel treats differently.
pub(crate) fn ordinary_id() -> Option<u32> {
    nix::unistd::geteuid().is_root().then_some(61234)
}

/// A script that makes the current folder a root in which `sh`, `sleep` and `true` run.
pub(crate) const COPY_SHELL: &str = "mkdir -p bin etc; for file in /bin/sh /bin/sleep /bin/true $(ldd /bin/sh | grep -o '/[^ ]*'); do cp -L --parents $file .; done";

/// Copies `sbx_sandbox` into `folder`, where an ordinary user can read it.
pub(crate) fn copy_python_package(folder: &Path) -> Result<()> {
    let package = workspace::root().join("crates/sbx-serve/python/sbx_sandbox");
    workspace::run(Command::new("cp").arg("-r").arg(package).arg(folder))
}

pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// A folder on disk, with copies of `programs` in `bin` under the given names.
    pub(crate) fn new(programs: &[(&str, PathBuf)]) -> Result<Self> {
        let scratch = Self(tempfile::Builder::new().prefix("sbx-x").tempdir_in("/var/tmp")?.keep());
        fs::set_permissions(&scratch.0, fs::Permissions::from_mode(0o755))?;
        chown(&scratch.0, ordinary_id(), ordinary_id())?;
        fs::create_dir(scratch.0.join("bin"))?;
        for (name, program) in programs {
            fs::copy(program, scratch.0.join("bin").join(name))
                .with_context(|| format!("cannot copy {program:?}"))?;
        }
        Ok(scratch)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // An overlay leaves a folder of mode 000.
        let _ = Command::new("chmod").args(["-R", "u+rwX"]).arg(&self.0).status();
        let _ = fs::remove_dir_all(&self.0);
    }
}
