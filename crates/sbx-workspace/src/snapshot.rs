//! Snapshots and forks. A snapshot is a folder of the same shape as a workspace's.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sbx_policy::{Error, ErrorKind};

use crate::error::{Context, Result, from_rootfs};
use crate::lock::Lock;
use crate::record::{FILES, LAYERS, RECORD, ROOT_COPY, Record, SNAPSHOTS, TMP, Workspace};
use crate::store::{IN_USE_LOCK, RECORD_LOCK, WorkspaceStore, names_in, now};
use crate::{frozen, name, stored, tree};

/// Shared by every process that keeps the layers mounted.
const MOUNTED_LOCK: &str = "stage.mounted";
/// How long the sandbox of a killed run may take to go.
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives the policy for a copy of a workspace, whose files are elsewhere.
type PolicyOfCopy<'a> = &'a dyn Fn(&Workspace) -> Result<String>;

impl WorkspaceStore {
    /// Keeps the root, caches, `/tmp` and files of an idle workspace as they are now.
    pub fn snapshot(
        &self,
        name: &str,
        snapshot: &str,
        policy: PolicyOfCopy<'_>,
    ) -> Result<Workspace> {
        let folder = self.snapshot_folder(name, snapshot)?;
        let _locks = self.lock_unmounted(name)?;
        let taken = || {
            let message = format!("the workspace {name:?} already has a snapshot {snapshot:?}");
            let hint = format!("choose another name, or run `sbx workspace rm {name}@{snapshot}`");
            Error::new(ErrorKind::Invalid, message, hint)
        };
        if folder.exists() {
            return Err(taken());
        }
        let workspace = self.get(name)?;
        stored::create_private_folder(&workspace.folder.join(SNAPSHOTS))?;
        self.duplicate(&workspace, policy, &folder, taken)?;
        Workspace::read(folder, snapshot)
    }

    /// Makes the workspace `new` from a snapshot, or else from an idle workspace as it is now. It
    /// has files of its own, and no snapshots.
    pub fn fork(
        &self,
        name: &str,
        snapshot: Option<&str>,
        new: &str,
        policy: PolicyOfCopy<'_>,
    ) -> Result<Workspace> {
        self.check_free(new)?;
        let (_locks, source) = match snapshot {
            Some(snapshot) => {
                let kept = self.lock(name, RECORD_LOCK, Lock::shared)?;
                (vec![kept], self.get_snapshot(name, snapshot)?)
            }
            None => (self.lock_unmounted(name)?.into(), self.get(name)?),
        };
        self.duplicate(&source, policy, &self.folder_of(new)?, || crate::store::taken(new))?;
        self.get(new)
    }

    /// The names of a workspace's snapshots, sorted.
    pub fn snapshots(&self, name: &str) -> Result<Vec<String>> {
        names_in(&self.folder_of(name)?.join(SNAPSHOTS))
    }

    /// A snapshot, as the workspace that it was.
    pub fn get_snapshot(&self, name: &str, snapshot: &str) -> Result<Workspace> {
        Workspace::read(self.existing_snapshot(name, snapshot)?, snapshot)
    }

    /// Deletes a snapshot, even while the workspace is in use. Its forks stay whole.
    pub fn remove_snapshot(&self, name: &str, snapshot: &str) -> Result<()> {
        let _editing = self.lock(name, RECORD_LOCK, Lock::exclusive)?;
        let folder = self.existing_snapshot(name, snapshot)?;
        // Its pin lapses with it.
        self.delete(&folder)?;
        self.sweep(&self.folder_of(name)?.join(SNAPSHOTS));
        self.collect()
    }

    fn snapshot_folder(&self, name: &str, snapshot: &str) -> Result<PathBuf> {
        name::check(snapshot, || format!("the snapshot name {snapshot:?}"))?;
        Ok(self.folder_of(name)?.join(SNAPSHOTS).join(snapshot))
    }

    fn existing_snapshot(&self, name: &str, snapshot: &str) -> Result<PathBuf> {
        Some(self.snapshot_folder(name, snapshot)?).filter(|it| it.exists()).ok_or_else(|| {
            let message = format!("the workspace {name:?} has no snapshot {snapshot:?}");
            Error::new(ErrorKind::MissingPath, message, format!("see `sbx workspace show {name}`"))
        })
    }

    /// Holds the workspace once nothing can write to it.
    pub(crate) fn lock_unmounted(&self, name: &str) -> Result<[Lock; 2]> {
        let in_use = || {
            let message = format!(
                "the workspace {name:?} is in use, and its root, files and processes cannot be caught at one moment"
            );
            let hint =
                "wait for its runs to end, or stop them; a snapshot can be forked at any time";
            Error::new(ErrorKind::Forbidden, message, hint)
        };
        let editing = self.lock(name, RECORD_LOCK, Lock::exclusive)?;
        let idle = self.lock(name, IN_USE_LOCK, Lock::try_exclusive);
        let idle =
            idle.map_err(|it| if it.kind() == ErrorKind::Forbidden { in_use() } else { it })?;
        let (mounted, began) =
            (self.folder_of(name)?.join(LAYERS).join(MOUNTED_LOCK), Instant::now());
        while fs::File::open(&mounted).is_ok_and(|lock| lock.try_lock().is_err()) {
            if began.elapsed() > TEARDOWN_TIMEOUT {
                return Err(in_use());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok([idle, editing])
    }

    /// Makes `folder` a workspace or snapshot like `source`, which nothing is writing to.
    fn duplicate(
        &self,
        source: &Workspace,
        policy: PolicyOfCopy<'_>,
        folder: &Path,
        taken: impl Fn() -> Error,
    ) -> Result<()> {
        let image = source.generation().map(|id| self.images.open_generation(id)).transpose();
        let image = image.map_err(from_rootfs)?;
        let _layers = self.keep_layers()?;
        self.freeze(source)?;
        let record =
            Record { created: now(), path: None, policy: policy(source)?, ..source.record.clone() };
        self.publish(folder, image.as_ref(), taken, |draft| {
            self.copy_parts(source, |part| draft.join(part))?;
            stored::create(&draft.join(RECORD), &record).map(drop).cannot("create", folder)
        })
    }

    /// Puts each part of the frozen `source` at its `place`.
    pub(crate) fn copy_parts(
        &self,
        source: &Workspace,
        place: impl Fn(&str) -> PathBuf,
    ) -> Result<()> {
        let layers = place(LAYERS);
        stored::create_private_folder(&layers)?;
        for (name, stack) in self.stacks(&source.layers())? {
            frozen::share(&stack, &layers.join(name))?;
        }
        let parts = [
            (FILES, source.files()),
            (TMP, source.tmp()),
            (ROOT_COPY, source.folder.join(ROOT_COPY)),
        ];
        for (part, from) in parts.into_iter().filter(|(part, from)| *part == FILES || from.exists())
        {
            let to = place(part);
            self.fill_anew(&to, || tree::copy(&from, &to).cannot("copy", &from))?;
        }
        Ok(())
    }
}
