//! The folder that holds workspaces: creating, reading and changing them.
//!
//! ```text
//! NAME/            workspace.toml, files/, tmp/, layers/, root/ (only without overlays), locks
//! NAME/snapshots/  the same for each snapshot
//! .layers/         the frozen layers that they share
//! .new-RANDOM/     a workspace being created
//! .trash-INODE/    a workspace being deleted
//! ```

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use sbx_policy::{Error, ErrorKind};
use sbx_rootfs::{Image, ImageStore, remove_tree};

use crate::error::{Context, Result, from_rootfs, if_present};
use crate::lock::Lock;
use crate::record::{self, FILES, Pin, RECORD, Record, StoredPath, Workspace};
use crate::{name, stored, swap};

pub(crate) const IN_USE_LOCK: &str = "in-use.lock";
pub(crate) const RECORD_LOCK: &str = "record.lock";
pub(crate) const DRAFT_PREFIX: &str = ".new-";

/// The settings of a workspace to create.
#[derive(Debug, Clone)]
pub struct NewWorkspace<'a> {
    name: String,
    path: Option<PathBuf>,
    image: Option<&'a Image>,
    policy: String,
}

impl<'a> NewWorkspace<'a> {
    /// A workspace with files of its own, no image and an empty policy.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), path: None, image: None, policy: String::new() }
    }

    /// Uses an existing folder for its files. That folder is never deleted.
    pub fn path(mut self, folder: impl Into<PathBuf>) -> Self {
        self.path = Some(folder.into());
        self
    }

    /// Pins this generation as its root.
    pub fn image(mut self, image: &'a Image) -> Self {
        self.image = Some(image);
        self
    }

    /// Its policy: a TOML table with the keys of `sbx.toml`.
    pub fn policy(mut self, toml: impl Into<String>) -> Self {
        self.policy = toml.into();
        self
    }
}

/// Workspaces in one folder, safe to share between threads and processes.
#[derive(Debug, Clone)]
pub struct WorkspaceStore {
    pub(crate) folder: PathBuf,
    pub(crate) images: ImageStore,
    gain_rights: fn() -> bool,
}

impl WorkspaceStore {
    /// The store in `folder`, which is created with mode 0700 when first needed.
    pub fn new(folder: impl Into<PathBuf>, images: ImageStore) -> Self {
        let folder = folder.into();
        Self {
            folder: std::path::absolute(&folder).unwrap_or(folder),
            images,
            gain_rights: || false,
        }
    }

    /// A sandbox can leave files that their modes or owners keep from the caller. If work on them
    /// fails, `gain_rights` is called, and if it gives `true` the work is done once more.
    #[must_use]
    pub fn with_rights(self, gain_rights: fn() -> bool) -> Self {
        Self { gain_rights, ..self }
    }

    pub(crate) fn retry_with_rights<T>(&self, work: impl Fn() -> Result<T>) -> Result<T> {
        work().or_else(|error| if (self.gain_rights)() { work() } else { Err(error) })
    }

    /// As [`retry_with_rights`](Self::retry_with_rights), for work that makes `path`.
    pub(crate) fn fill_anew(&self, path: &Path, fill: impl Fn() -> Result<()>) -> Result<()> {
        self.retry_with_rights(|| remove_tree(path).map_err(from_rootfs).and_then(|()| fill()))
    }

    /// Fails if `name` is malformed or taken, as [`create`](Self::create) would.
    pub fn check_free(&self, name: &str) -> Result<()> {
        if self.folder_of(name)?.exists() { Err(taken(name)) } else { Ok(()) }
    }

    /// Creates a workspace in one atomic step. It copies nothing and never waits for the disk.
    pub fn create(&self, new: NewWorkspace) -> Result<Workspace> {
        let folder = self.folder_of(&new.name)?;
        record::check_policy(&new.policy)?;
        self.check_free(&new.name)?;
        stored::create_private_folder(&self.folder)?;
        let record = Record {
            version: stored::VERSION,
            name: new.name.clone(),
            created: now(),
            path: new.path.as_deref().map(|path| self.check_supplied(path)).transpose()?,
            policy: new.policy.clone(),
            image: new.image.map(Pin::of),
        };
        self.publish(
            &folder,
            new.image,
            || taken(&new.name),
            |draft| {
                record::create_scratch_folders(draft)?;
                if record.path.is_none() {
                    fs::create_dir(draft.join(FILES)).cannot("create", &folder)?;
                }
                stored::create(&draft.join(RECORD), &record).map(drop).cannot("create", &folder)
            },
        )?;
        self.get(&new.name)
    }

    /// Makes `folder`, on `image`, of what `fill` puts in a draft. It appears whole or not at all.
    pub(crate) fn publish(
        &self,
        folder: &Path,
        image: Option<&Image>,
        taken: impl Fn() -> Error,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&self.folder)
            .cannot("create", folder)?
            .keep();
        let published = fill(&draft).and_then(|()| {
            image.map_or(Ok(()), |image| self.images.pin(image, folder)).map_err(from_rootfs)?;
            match fs::rename(&draft, folder) {
                Err(_) if folder.exists() => Err(taken()),
                other => other.cannot("create", folder),
            }
        });
        published.inspect_err(|_| _ = self.delete(&draft))
    }

    /// The names of all workspaces, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        names_in(&self.folder)
    }

    /// Reads a workspace without locking it. To run in one, [`open`](Self::open) it.
    pub fn get(&self, name: &str) -> Result<Workspace> {
        let folder = self.folder_of(name)?;
        swap::finish(&folder)?;
        Workspace::read(folder, name)
    }

    /// Replaces the stored policy by what `edit` makes of it, under a lock so that no change is
    /// lost. Runs in progress keep the policy that they began with.
    pub fn update_policy(
        &self,
        name: &str,
        edit: impl FnOnce(&str) -> Result<String>,
    ) -> Result<Workspace> {
        let _editing = self.lock(name, RECORD_LOCK, Lock::exclusive)?;
        let mut workspace = self.get(name)?;
        workspace.record.policy = edit(workspace.policy())?;
        record::check_policy(workspace.policy())?;
        stored::replace(&workspace.folder.join(RECORD), &workspace.record)?;
        Ok(workspace)
    }

    pub(crate) fn folder_of(&self, name: &str) -> Result<PathBuf> {
        name::check(name, || format!("the workspace name {name:?}"))?;
        Ok(self.folder.join(name))
    }

    pub(crate) fn lock(
        &self,
        name: &str,
        file: &str,
        take: fn(&Path) -> io::Result<Lock>,
    ) -> Result<Lock> {
        let path = self.folder_of(name)?.join(file);
        match take(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(record::no_workspace(name))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Error::new(
                ErrorKind::Forbidden,
                format!("the workspace {name:?} is in use"),
                "wait for its runs to end, or stop them",
            )),
            other => other.cannot("lock", &path),
        }
    }

    /// A folder inside the store would be deleted with its owner; one above it would let a
    /// sandbox edit its own policy.
    fn check_supplied(&self, path: &Path) -> Result<StoredPath> {
        let real = if_present(path.canonicalize()).cannot("open", path)?;
        let real = real.filter(|real| real.is_dir()).ok_or_else(|| {
            Error::new(
                ErrorKind::MissingPath,
                format!("{path:?} is not a folder"),
                "create it first",
            )
        })?;
        let store = self.folder.canonicalize().cannot("open", &self.folder)?;
        if real.starts_with(&store) || store.starts_with(&real) {
            let message = format!("{real:?} overlaps the workspace store {store:?}");
            return Err(Error::new(ErrorKind::Forbidden, message, "give a folder apart from it"));
        }
        Ok(StoredPath::new(real))
    }
}

pub(crate) fn taken(name: &str) -> Error {
    let message = format!("the workspace {name:?} already exists");
    Error::new(ErrorKind::Invalid, message, "choose another name, or remove it first")
}

/// The sorted names of the folders in `folder`, but for drafts and trash.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder)).cannot("read", folder)?.into_iter().flatten() {
        names.extend(entry.cannot("read", folder)?.file_name().into_string());
    }
    names.sort();
    names.retain(|name| name::is_valid(name) && folder.join(name).is_dir());
    Ok(names)
}

/// In seconds since 1970.
pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
