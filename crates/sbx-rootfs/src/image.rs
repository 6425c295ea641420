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

    /// The URL or path that it came from.
    pub fn source(&self) -> &str {
        &self.manifest.source
    }

    /// The checksum of the download, if it came from a mirror.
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

    /// Copies the root to the new folder `target`, by reflink where possible, keeping modes,
    /// times, symlinks and hard links. A failure leaves a partial copy for the caller to remove.
    pub fn copy_root(&self, target: &Path) -> Result<()> {
        crate::copy::copy_tree(&self.root, target, u64::MAX)
    }
}
