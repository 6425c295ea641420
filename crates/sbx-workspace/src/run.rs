//! A workspace held open for a run.

use std::fs::{self, File};
use std::path::PathBuf;

use sbx_policy::{Error, ErrorKind};
use sbx_rootfs::{Image, remove_tree};

use crate::error::{Context, Result, from_rootfs};
use crate::frozen::Stack;
use crate::lock::Lock;
use crate::record::{self, ROOT_COPY, ROOT_COPY_DRAFT, Workspace};
use crate::store::{IN_USE_LOCK, WorkspaceStore};

/// A workspace that cannot be reset or removed while this value lives. Any number may be open at
/// once. Keep it until the sandbox's last process has ended.
#[derive(Debug)]
pub struct OpenWorkspace {
    workspace: Workspace,
    image: Option<Image>,
    frozen_layers: Vec<(PathBuf, Vec<PathBuf>)>,
    _in_use: Lock,
}

impl WorkspaceStore {
    /// Opens a workspace for a run, waiting only for a reset, snapshot or fork that is under way.
    pub fn open(&self, name: &str) -> Result<OpenWorkspace> {
        let in_use = self.lock(name, IN_USE_LOCK, Lock::shared)?;
        let workspace = self.get(name)?;
        // A killed reset leaves them missing.
        record::create_scratch_folders(&workspace.folder)?;
        let image = workspace.generation().map(|id| self.images.open_generation(id)).transpose();
        let image = image.map_err(|error| {
            let hint = format!("{}, then run `sbx workspace reset {name}`", error.hint());
            Error::new(ErrorKind::Setup, error.message(), hint)
        })?;
        let paths = |(name, stack): (String, Stack)| {
            (workspace.layers().join(name), stack.iter().map(|layer| self.frozen(layer)).collect())
        };
        let frozen_layers = self.stacks(&workspace.layers())?.into_iter().map(paths).collect();
        Ok(OpenWorkspace { workspace, image, frozen_layers, _in_use: in_use })
    }
}

impl OpenWorkspace {
    /// Its folders and policy.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// The pinned generation, whose root is the overlay's lower layer.
    pub fn image(&self) -> Option<&Image> {
        self.image.as_ref()
    }

    /// The folder of each layer that has been frozen, and the layers beneath it from the top.
    pub fn frozen_layers(&self) -> &[(PathBuf, Vec<PathBuf>)] {
        &self.frozen_layers
    }

    /// Whether an earlier run made a [`private_root`](Self::private_root). If so, that is where
    /// its packages are, and later runs should use it even where overlays work.
    pub fn has_private_root(&self) -> bool {
        self.workspace.folder.join(ROOT_COPY).exists()
    }

    /// A writable copy of the image's root, for hosts without overlays. The first call makes it,
    /// by reflink where possible; it appears whole or not at all, and lasts until a reset.
    pub fn private_root(&self) -> Result<PathBuf> {
        let folder = &self.workspace.folder;
        let image = self.image.as_ref().ok_or_else(|| {
            let message = format!("the workspace {:?} has no image", self.workspace.name());
            Error::new(ErrorKind::Invalid, message, "give it one with `sbx workspace set`")
        })?;
        let root = folder.join(ROOT_COPY);
        if root.exists() {
            return Ok(root);
        }
        let _copying = Lock::exclusive(&folder.join("root.lock")).cannot("lock", folder)?;
        if root.exists() {
            return Ok(root);
        }
        let draft = folder.join(ROOT_COPY_DRAFT);
        let copied = remove_tree(&draft)
            .and_then(|()| image.copy_root(&draft))
            .map_err(from_rootfs)
            .and_then(|()| File::open(&draft).and_then(flush).cannot("write", &draft))
            .and_then(|()| fs::rename(&draft, &root).cannot("create", &root));
        if copied.is_err() {
            let _ = remove_tree(&draft);
        }
        copied.map(|()| root)
    }
}

/// Without this, a power cut could leave a root of empty files that passes for whole.
fn flush(folder: File) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&folder)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    folder.sync_all()
}
