//! Going back to a snapshot.

use std::path::Path;

use sbx_policy::{Error, ErrorKind};

use crate::error::{Result, from_rootfs};
use crate::record::{RECORD, Record, Workspace};
use crate::store::WorkspaceStore;
use crate::stored;
use crate::swap::{PARTS, finish, restored};

impl WorkspaceStore {
    /// Gives an idle workspace the root, caches, `/tmp` and files of one of its snapshots. Its
    /// policy and all its snapshots stay.
    pub fn restore(&self, name: &str, snapshot: &str) -> Result<Workspace> {
        let _locks = self.lock_unmounted(name)?;
        let (workspace, source) = (self.get(name)?, self.get_snapshot(name, snapshot)?);
        let refuse = |message: String| {
            let hint =
                format!("make a new workspace with `sbx workspace fork {name}@{snapshot} NEW`");
            Err(Error::new(ErrorKind::Forbidden, message, hint))
        };
        if !workspace.owns_files() {
            return refuse(format!(
                "sbx never replaces a folder of yours, as {:?} is",
                workspace.files()
            ));
        }
        if workspace.image() != source.image() {
            return refuse(format!("the workspace {name:?} has moved to another image since"));
        }
        let folder = &workspace.folder;
        let layers = self.keep_layers()?;
        self.drop_unfinished_restore(folder)?;
        let staged = self.stage_restore(&workspace, &source);
        staged.inspect_err(|_| _ = self.drop_unfinished_restore(folder))?;
        finish(folder)?;
        drop(layers);
        if let Some(old) = workspace.generation().filter(|old| Some(*old) != source.generation()) {
            self.images.unpin(old, folder).map_err(from_rootfs)?;
        }
        self.sweep(folder);
        self.collect()?;
        self.get(name)
    }

    fn stage_restore(&self, workspace: &Workspace, source: &Workspace) -> Result<()> {
        let folder = &workspace.folder;
        self.copy_parts(source, |part| restored(folder, part))?;
        if let Some(generation) = source.generation() {
            let image = self.images.open_generation(generation);
            image.and_then(|image| self.images.pin(&image, folder)).map_err(from_rootfs)?;
        }
        let record = Record { image: source.record.image.clone(), ..workspace.record.clone() };
        stored::replace(&restored(folder, RECORD), &record)
    }

    /// Deletes what a restore that did not happen has left.
    pub(crate) fn drop_unfinished_restore(&self, folder: &Path) -> Result<()> {
        finish(folder)?;
        PARTS.iter().try_for_each(|part| self.delete(&restored(folder, part)))
    }
}
