//! The operations that discard a workspace's state. All refuse while it is in use.

use std::fs;
use std::path::Path;
use std::time::Duration;

use sbx_rootfs::{Image, remove_tree};

use crate::error::{Result, from_rootfs};
use crate::lock::Lock;
use crate::record::{self, LAYERS, Pin, RECORD, ROOT_COPY, ROOT_COPY_DRAFT, TMP, Workspace};
use crate::store::{DRAFT_PREFIX, IN_USE_LOCK, RECORD_LOCK, WorkspaceStore};
use crate::stored;
use crate::swap::{TRASH_PREFIX, set_aside};

/// A creation that has taken this long was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

impl WorkspaceStore {
    /// Clears `/tmp`, the layers and the private root; keeps the files, policy and snapshots. Moves to
    /// the image's current generation, or stays on the pinned one if the image was removed.
    pub fn reset(&self, name: &str) -> Result<Workspace> {
        let _locks = self.lock_idle(name)?;
        let workspace = self.get(name)?;
        let current = match workspace.image().map(|image| self.images.open(image)) {
            Some(Err(error)) if error.kind() == sbx_rootfs::ErrorKind::NotFound => None,
            other => other.transpose().map_err(from_rootfs)?,
        };
        self.discard(&workspace, &[LAYERS, ROOT_COPY, ROOT_COPY_DRAFT, TMP])?;
        match current {
            Some(image) => self.repin(workspace, Some(&image)),
            None => Ok(workspace),
        }
    }

    /// Moves to another image, or to none. The layers and the private root belong to the old
    /// image and are discarded. Naming the image that it already has changes nothing.
    pub fn set_image(&self, name: &str, image: Option<&Image>) -> Result<Workspace> {
        let workspace = self.get(name)?;
        if workspace.image() == image.map(Image::name) {
            return Ok(workspace);
        }
        let _locks = self.lock_idle(name)?;
        let workspace = self.get(name)?;
        self.discard(&workspace, &[LAYERS, ROOT_COPY, ROOT_COPY_DRAFT])?;
        self.repin(workspace, image)
    }

    /// Deletes a workspace and its snapshots, even one whose record is damaged. Follows no link, and leaves a
    /// folder that the user supplied.
    pub fn remove(&self, name: &str) -> Result<()> {
        let _locks = self.lock_idle(name)?;
        let folder = self.folder_of(name)?;
        let path = folder.join(RECORD);
        stored::refuse_newer(&fs::read(&path).unwrap_or_default(), &path)?;
        // The pin goes while the name is still taken, or it could be a new workspace's pin. If
        // the record is damaged, the pin lapses when the folder is gone.
        if let Some(generation) = self.get(name).ok().as_ref().and_then(Workspace::generation) {
            self.images.unpin(generation, &folder).map_err(from_rootfs)?;
        }
        for snapshot in self.snapshots(name)?.iter().flat_map(|it| self.get_snapshot(name, it)) {
            let unpin = |generation| self.images.unpin(generation, &snapshot.folder);
            snapshot.generation().map_or(Ok(()), unpin).map_err(from_rootfs)?;
        }
        self.delete(&folder)?;
        self.collect()
    }

    fn lock_idle(&self, name: &str) -> Result<[Lock; 2]> {
        let editing = self.lock(name, RECORD_LOCK, Lock::exclusive)?;
        Ok([self.lock(name, IN_USE_LOCK, Lock::try_exclusive)?, editing])
    }

    /// The new pin comes before the record and the old one goes after it, so that a kill never
    /// leaves the recorded generation unpinned.
    fn repin(&self, mut workspace: Workspace, image: Option<&Image>) -> Result<Workspace> {
        let old = workspace.generation().cloned();
        if old.as_ref() == image.map(Image::generation) {
            return Ok(workspace);
        }
        if let Some(image) = image {
            self.images.pin(image, &workspace.folder).map_err(from_rootfs)?;
        }
        workspace.record.image = image.map(Pin::of);
        stored::replace(&workspace.folder.join(RECORD), &workspace.record)?;
        if let Some(old) = old {
            self.images.unpin(&old, &workspace.folder).map_err(from_rootfs)?;
            self.images.collect().map_err(from_rootfs)?;
        }
        self.get(workspace.name())
    }

    fn discard(&self, workspace: &Workspace, parts: &[&str]) -> Result<()> {
        self.drop_unfinished_restore(&workspace.folder)?;
        parts.iter().try_for_each(|part| self.delete(&workspace.folder.join(part)))?;
        self.sweep(&workspace.folder);
        record::create_scratch_folders(&workspace.folder)?;
        self.collect_layers()
    }

    /// Deletes the layers and images that nothing has any more.
    pub(crate) fn collect(&self) -> Result<()> {
        self.sweep(&self.folder);
        self.collect_layers()?;
        self.images.collect().map(drop).map_err(from_rootfs)
    }

    /// A kill leaves `path` whole or absent.
    pub(crate) fn delete(&self, path: &Path) -> Result<()> {
        set_aside(path)?.map_or(Ok(()), |trash| self.remove_tree(&trash))
    }

    fn remove_tree(&self, path: &Path) -> Result<()> {
        self.retry_with_rights(|| remove_tree(path).map_err(from_rootfs))
    }

    /// Deletes what killed operations left in `folder`. What resists is tried again next time.
    pub(crate) fn sweep(&self, folder: &Path) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
            if name.starts_with(TRASH_PREFIX)
                || (name.starts_with(DRAFT_PREFIX) && age() > Some(ABANDONED_AFTER))
            {
                let _ = self.remove_tree(&entry.path());
            }
        }
    }
}
