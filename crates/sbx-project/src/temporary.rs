//! An empty project that goes with its sandbox.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sbx_exec::{Error, ErrorKind};

use crate::context::Context;
use crate::scratch::Scratch;

/// An empty folder that is removed on drop, with all that is held for it. One that a killed process
/// leaves is removed when the next is made.
pub struct TemporaryProject {
    path: PathBuf,
    /// Found while the folder is empty, since a command can make it pass for another's work tree.
    #[cfg(target_os = "linux")]
    protected: sbx_changes::Protected,
    #[cfg(target_os = "linux")]
    layer: sbx_changes::Pending,
    _scratch: Scratch,
}

/// No project may lie among sbx's state.
fn parent(context: &Context) -> PathBuf {
    std::env::temp_dir().join(format!("sbx-projects-{}", context.user.uid))
}

impl TemporaryProject {
    /// Removes those that are no longer in use, as far as this process has the rights.
    pub fn sweep(context: &Context) -> Result<(), Error> {
        Scratch::within(&parent(context)).map(drop)
    }

    /// `is_shared` lets every user of the sandbox write it. No other user of the host can reach it.
    pub fn new(context: &Context, is_shared: bool) -> Result<Self, Error> {
        let scratch = Scratch::within(&parent(context))?;
        let path = scratch.path().join("project");
        let mode = Permissions::from_mode(if is_shared { 0o777 } else { 0o755 });
        let made = fs::create_dir(&path).and_then(|()| fs::set_permissions(&path, mode));
        let path = made.and_then(|()| path.canonicalize()).map_err(|cause| {
            let message = format!("cannot create {path:?}: {cause}");
            Error::new(ErrorKind::Setup, message, "free some space, or set TMPDIR")
        })?;
        Ok(Self {
            #[cfg(target_os = "linux")]
            protected: sbx_changes::Protected::of(&context.protected_stores(), &path),
            #[cfg(target_os = "linux")]
            layer: crate::held::pending(context, &path)?,
            path,
            _scratch: scratch,
        })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(target_os = "linux")]
impl Drop for TemporaryProject {
    fn drop(&mut self) {
        let _ = self.layer.discard();
        let _ = sbx_rootfs::remove_tree(self.protected.dir());
    }
}
