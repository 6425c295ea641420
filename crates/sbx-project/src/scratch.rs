//! A folder that lasts as long as this process needs it.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sbx_exec::{Error, ErrorKind};
use sbx_rootfs::remove_tree;

use crate::context::Context;

pub(crate) struct Scratch {
    path: PathBuf,
    _in_use: File,
}

impl Scratch {
    /// One beside the images.
    pub(crate) fn new(context: &Context) -> Result<Self, Error> {
        Self::within(&context.dirs.data.join("scratch"))
    }

    /// Also removes those of processes that were killed.
    pub(crate) fn within(parent: &Path) -> Result<Self, Error> {
        Self::create(parent).map_err(|cause| {
            let message = format!("cannot create a folder in {parent:?}: {cause}");
            Error::new(ErrorKind::Setup, message, "check its owner, mode and free space")
        })
    }

    fn create(parent: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(parent)?;
        // In a shared folder, another user may have made it first.
        let found = parent.symlink_metadata()?;
        if found.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        // Keeps a folder that is not locked yet from being taken for abandoned.
        let turn = File::open(parent)?;
        turn.lock()?;
        for entry in fs::read_dir(parent)?.flatten() {
            if File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                let _ = remove_tree(&entry.path());
            }
        }
        let path = tempfile::tempdir_in(parent)?.keep();
        let in_use = File::open(&path)?;
        in_use.lock()?;
        Ok(Self { path, _in_use: in_use })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.path);
    }
}
