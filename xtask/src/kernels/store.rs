//! Kernels and root file systems, made once and kept in `target/kernels`.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::host::Kernel;
use crate::workspace;

const FUNCTIONS: &str = include_str!("debian.sh");

pub(super) struct Store {
    dir: PathBuf,
    _lock: File,
}

impl Store {
    /// Waits for any other task that is making something there.
    pub(super) fn open() -> Result<Self> {
        let dir = workspace::root().join("target/kernels");
        fs::create_dir_all(&dir)?;
        let lock = File::create(dir.join("lock"))?;
        lock.lock()?;
        Ok(Self { dir, _lock: lock })
    }

    /// A folder with `vmlinuz`, `modules` and the files of `packages`.
    pub(super) fn kernel(&self, kernel: Kernel, arch: &str, packages: &[&str]) -> Result<PathBuf> {
        self.keep(&format!("linux-{}-{arch}", kernel.version), |new| {
            self.call("unpack", new, &[&[kernel.suite, arch], packages].concat())
        })
    }

    /// The image of a Debian root with `packages`, for the kernel in the folder `kernel`.
    pub(super) fn root(&self, packages: &[&str], kernel: &Path) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        (packages, FUNCTIONS).hash(&mut hasher);
        let name = format!("root-{:08x}", hasher.finish() as u32);
        let linux = kernel.file_name().unwrap_or_default().display();
        self.keep(&format!("{name}-{linux}.img"), |image| {
            ensure!(nix::unistd::geteuid().is_root(), "only root can build a guest; use sudo once");
            let root = self.keep(&name, |new| self.call("bootstrap", new, packages))?;
            self.call("add_modules", &root, &[&kernel.to_string_lossy()])?;
            pack(&root, image)
        })
    }

    fn keep(&self, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let (path, new) = (self.dir.join(name), self.dir.join(format!("{name}.new")));
        if !path.exists() {
            println!("== Making {}", path.display());
            // An interrupted bootstrap may have left the host's /dev or /proc mounted there.
            workspace::run(Command::new("rm").args(["-rf", "--one-file-system"]).arg(&new))?;
            make(&new)?;
            fs::rename(new, &path)?;
        }
        Ok(path)
    }

    fn call(&self, function: &str, folder: &Path, args: &[&str]) -> Result<()> {
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", &format!("{FUNCTIONS}\n\"$@\""), "bash", function]);
        let status = bash.arg(folder).args(args).status().context("cannot start bash")?;
        ensure!(status.success(), "{function} failed; it needs Debian's apt and mmdebstrap");
        Ok(())
    }
}

/// Writes the ext4 image of a folder. The file is sparse.
pub(super) fn pack(folder: &Path, image: &Path) -> Result<()> {
    File::create(image)?.set_len(8 << 30)?;
    let mut mke2fs = Command::new("/sbin/mke2fs");
    // Without what Linux 5.10 lacks, and what would keep a guest busy.
    mke2fs.args([
        "-qt",
        "ext4",
        "-O",
        "^has_journal,^orphan_file",
        "-E",
        "lazy_itable_init=0",
        "-d",
    ]);
    workspace::run(mke2fs.arg(folder).arg(image))
}
