//! One open generation of an image.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::error::{Context, Error, ErrorKind, Result, if_present};
use crate::lock::Lock;
use crate::manifest::{self, Manifest};

pub(crate) const ROOT: &str = "root";
pub(crate) const IN_USE: &str = "in-use.lock";

/// Names one build for ever: 16 hexadecimal digits.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GenerationId(String);

impl GenerationId {
    /// An id derived from something that is never repeated.
    pub(crate) fn derive(unique: &str) -> Self {
        Self(manifest::sha256(unique.as_bytes())[..16].to_owned())
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GenerationId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() == 16 && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
            return Ok(Self(text.to_owned()));
        }
        let message = format!("{text:?} is not a generation id");
        Err(Error::new(ErrorKind::Invalid, message, "an id is 16 hexadecimal digits"))
    }
}

impl fmt::Display for GenerationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A published generation. It is not collected while this value lives: keep it for the whole run.
#[derive(Debug)]
pub struct Image {
    id: GenerationId,
    root: PathBuf,
    pub(crate) manifest: Manifest,
    _in_use: Lock,
}

impl Image {
    /// `None` if the generation has been collected.
    pub(crate) fn open(folder: &Path, id: &GenerationId) -> Result<Option<Self>> {
        let lock = if_present(Lock::shared(&folder.join(IN_USE))).cannot("open", folder)?;
        let Some(lock) = lock else { return Ok(None) };
        // Read by path after locking: a collector that came first has moved the folder away.
        let path = folder.join(manifest::FILE_NAME);
        let Some(bytes) = if_present(std::fs::read(&path)).cannot("read", &path)? else {
            return Ok(None);
        };
        let manifest = Manifest::parse(&bytes, &path)?;
        Ok(Some(Self { id: id.clone(), root: folder.join(ROOT), manifest, _in_use: lock }))
    }

    /// The name that it was built under.
    pub fn name(&self) -> &str {
        &self.manifest.name
    }

    /// Which build this is.
    pub fn generation(&self) -> &GenerationId {
        &self.id
    }

    /// The root file system. Never write to it: mount it read-only or as a lower layer.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// When it was built.
    pub fn created(&self) -> SystemTime {
        UNIX_EPOCH.checked_add(Duration::from_secs(self.manifest.created)).unwrap_or(UNIX_EPOCH)
    }

    /// The URL, path or reference that it came from.
    pub fn source(&self) -> &str {
        &self.manifest.source
    }

    /// The checksum of the download from a mirror, or of the manifest from a registry.
    pub fn sha256(&self) -> Option<&str> {
        self.manifest.sha256.as_deref()
    }

    /// The Alpine release, if it came from a mirror.
    pub fn alpine_version(&self) -> Option<&str> {
        self.manifest.alpine_version.as_deref()
    }

    /// The number of its [`Tier`](crate::Tier).
    pub fn tier(&self) -> u8 {
        self.manifest.tier
    }

    /// The packages that were asked for.
    pub fn packages(&self) -> &[String] {
        &self.manifest.packages
    }

    /// The bytes in its files.
    pub fn size(&self) -> u64 {
        self.manifest.size
    }

    /// The variables that a container image sets.
    pub fn env(&self) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.manifest.container.iter().flat_map(|container| &container.env);
        entries.filter_map(|entry| entry.split_once('='))
    }

    /// The folder in which a container image starts its commands, unless that is `/`.
    pub fn working_dir(&self) -> Option<&Path> {
        self.manifest.container.as_ref()?.working_dir.as_deref().map(Path::new)
    }

    /// The user that a container image runs as: `USER[:GROUP]`, by name or number.
    pub fn user(&self) -> Option<&str> {
        self.manifest.container.as_ref()?.user.as_deref()
    }

    /// A file that lists the owners and set-id bits which [`root`](Self::root) cannot hold, if they
    /// were recorded. Each entry is `UID GID MODE PATH` and a NUL; the mode is in octal.
    pub fn owners(&self) -> Option<PathBuf> {
        Some(self.root.with_file_name(crate::owners::FILE_NAME)).filter(|path| path.exists())
    }

    /// Copies the root to the new folder `target`, by reflink where possible, keeping modes,
    /// times, symlinks and hard links. A failure leaves a partial copy for the caller to remove.
    pub fn copy_root(&self, target: &Path) -> Result<()> {
        crate::copy::copy_tree(&self.root, target, u64::MAX).map(drop)
    }
}
