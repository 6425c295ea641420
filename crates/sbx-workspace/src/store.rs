//! The folder that holds workspaces: creating, reading and changing them.
//!
//! ```text
//! NAME/            workspace.toml, files/, tmp/, layers/, root/ (only without overlays), locks
//! .new-RANDOM/     a workspace being created
//! .trash-INODE/    a workspace being deleted
//! ```

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use sbx_policy::{Error, ErrorKind};
use sbx_rootfs::{Image, ImageStore};

use crate::error::{Context, Result, from_rootfs, if_present};
use crate::lock::Lock;
use crate::record::{self, FILES, Pin, RECORD, Record, StoredPath, Workspace};
use crate::{name, stored};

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
}

impl WorkspaceStore {
    /// The store in `folder`, which is created with mode 0700 when first needed.
    pub fn new(folder: impl Into<PathBuf>, images: ImageStore) -> Self {
        let folder = folder.into();
        Self { folder: std::path::absolute(&folder).unwrap_or(folder), images }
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
            created: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            path: new.path.as_deref().map(|path| self.check_supplied(path)).transpose()?,
            policy: new.policy.clone(),
            image: new.image.map(Pin::of),
        };

        let mut draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&self.folder)
            .cannot("create", &folder)?;
        record::create_scratch_folders(draft.path())?;
        if record.path.is_none() {
            fs::create_dir(draft.path().join(FILES)).cannot("create", &folder)?;
        }
        stored::create(&draft.path().join(RECORD), &record).cannot("create", &folder)?;
        if let Some(image) = new.image {
            self.images.pin(image, &folder).map_err(from_rootfs)?;
        }
        match fs::rename(draft.path(), &folder) {
            Err(_) if folder.exists() => return Err(taken(&new.name)),
            other => other.cannot("create", &folder)?,
        }
        draft.disable_cleanup(true);
        self.get(&new.name)
    }

    /// The names of all workspaces, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let listing = if_present(fs::read_dir(&self.folder)).cannot("read", &self.folder)?;
        let mut names = Vec::new();
        for entry in listing.into_iter().flatten() {
            names.extend(entry.cannot("read", &self.folder)?.file_name().into_string());
        }
        names.sort();
        names.retain(|name| name::is_valid(name) && self.folder.join(name).is_dir());
        Ok(names)
    }

    /// Reads a workspace without locking it. To run in one, [`open`](Self::open) it.
    pub fn get(&self, name: &str) -> Result<Workspace> {
        Workspace::read(self.folder_of(name)?, name)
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

fn taken(name: &str) -> Error {
    let message = format!("the workspace {name:?} already exists");
    Error::new(ErrorKind::Invalid, message, "choose another name, or remove it first")
}
