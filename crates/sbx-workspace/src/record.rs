//! What is stored about a workspace.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sbx_policy::{Error, ErrorKind};
use sbx_rootfs::{GenerationId, Image};
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::stored;

pub(crate) const RECORD: &str = "workspace.toml";
pub(crate) const FILES: &str = "files";
pub(crate) const TMP: &str = "tmp";
pub(crate) const LAYERS: &str = "layers";
pub(crate) const SNAPSHOTS: &str = "snapshots";
pub(crate) const ROOT_COPY: &str = "root";
pub(crate) const ROOT_COPY_DRAFT: &str = "root.new";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) version: u32,
    pub(crate) name: String,
    /// Seconds since 1970.
    pub(crate) created: u64,
    /// The user's own folder. Absent for `files`, so that the store can be moved.
    pub(crate) path: Option<StoredPath>,
    pub(crate) policy: String,
    pub(crate) image: Option<Pin>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pin {
    name: String,
    generation: String,
}

impl Pin {
    pub(crate) fn of(image: &Image) -> Self {
        Self { name: image.name().to_owned(), generation: image.generation().to_string() }
    }
}

/// TOML strings are UTF-8; paths need not be.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl StoredPath {
    pub(crate) fn new(path: PathBuf) -> Self {
        let text = path.into_os_string().into_string();
        text.map_or_else(|raw| Self::Bytes(raw.into_vec()), Self::Text)
    }

    fn to_path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()).into(),
        }
    }
}

/// A workspace as it was when it was read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Workspace {
    pub(crate) folder: PathBuf,
    pub(crate) record: Record,
    generation: Option<GenerationId>,
}

impl Workspace {
    pub(crate) fn read(folder: PathBuf, name: &str) -> Result<Self> {
        let path = folder.join(RECORD);
        let remedy = "restore it, or save the workspace's files and remove the workspace";
        let mut record: Record = match stored::read(&path, remedy)? {
            Some(record) => record,
            None if folder.exists() => return Err(stored::damaged(&path, remedy)),
            None => return Err(no_workspace(name)),
        };
        name.clone_into(&mut record.name);
        let generation = record.image.as_ref().map(|pin| pin.generation.parse()).transpose();
        let generation = generation.map_err(|_| stored::damaged(&path, remedy))?;
        Ok(Self { folder, record, generation })
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.record.name
    }

    /// When it was created.
    pub fn created(&self) -> SystemTime {
        UNIX_EPOCH.checked_add(Duration::from_secs(self.record.created)).unwrap_or(UNIX_EPOCH)
    }

    /// The project folder.
    pub fn files(&self) -> PathBuf {
        self.record.path.as_ref().map_or_else(|| self.folder.join(FILES), StoredPath::to_path)
    }

    /// Whether removal deletes [`files`](Self::files); `false` for a folder the user supplied.
    pub fn owns_files(&self) -> bool {
        self.record.path.is_none()
    }

    /// The folder to mount at `/tmp`.
    pub fn tmp(&self) -> PathBuf {
        self.folder.join(TMP)
    }

    /// The folder in which to keep overlay layers. A reset empties it.
    pub fn layers(&self) -> PathBuf {
        self.folder.join(LAYERS)
    }

    /// The name of its image.
    pub fn image(&self) -> Option<&str> {
        self.record.image.as_ref().map(|pin| pin.name.as_str())
    }

    /// The generation of that image which it is pinned to.
    pub fn generation(&self) -> Option<&GenerationId> {
        self.generation.as_ref()
    }

    /// Its stored policy: a TOML table, exactly as it was given.
    pub fn policy(&self) -> &str {
        &self.record.policy
    }
}

pub(crate) fn no_workspace(name: &str) -> Error {
    Error::new(
        ErrorKind::MissingPath,
        format!("there is no workspace {name:?}"),
        format!("see `sbx workspace list`, or create it with `sbx workspace create {name}`"),
    )
}

/// The keys are another crate's business; the syntax is checked so that the text can be read back.
pub(crate) fn check_policy(text: &str) -> Result<()> {
    text.parse::<toml::Table>().map(drop).map_err(|error| {
        let message = format!("the workspace's policy is not a TOML table: {}", error.message());
        Error::new(ErrorKind::Invalid, message, "write it with the keys of sbx.toml")
    })
}

/// Creates `tmp` and `layers` where they are missing.
pub(crate) fn create_scratch_folders(folder: &Path) -> Result<()> {
    for (name, mode) in [(TMP, 0o1777), (LAYERS, 0o700)] {
        let path = folder.join(name);
        match std::fs::create_dir(&path) {
            Ok(()) => std::fs::set_permissions(&path, PermissionsExt::from_mode(mode)),
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            Err(error) => Err(error),
        }
        .cannot("create", &path)?;
    }
    Ok(())
}
