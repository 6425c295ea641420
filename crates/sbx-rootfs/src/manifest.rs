//! The record of how a generation was made.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Context, Error, ErrorKind, Result};

pub(crate) const VERSION: u32 = 1;
pub(crate) const FILE_NAME: &str = "manifest.toml";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) version: u32,
    pub(crate) name: String,
    /// Seconds since 1970.
    pub(crate) created: u64,
    pub(crate) source: String,
    pub(crate) sha256: Option<String>,
    pub(crate) alpine_version: Option<String>,
    pub(crate) tier: u8,
    pub(crate) packages: Vec<String>,
    pub(crate) size: u64,
    /// The recipe's fingerprint.
    pub(crate) recipe: String,
    pub(crate) container: Option<Container>,
}

/// What a container image brings besides its files.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Container {
    /// Each as `NAME=VALUE`.
    pub(crate) env: Vec<String>,
    pub(crate) working_dir: Option<String>,
    pub(crate) user: Option<String>,
    /// The names of its stored layers.
    pub(crate) layers: Vec<String>,
}

impl Manifest {
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        if let Ok(Versioned { version }) = toml::from_slice(bytes)
            && version > VERSION
        {
            let message = format!("{path:?} has format version {version}, newer than {VERSION}");
            return Err(Error::new(ErrorKind::Format, message, "upgrade sbx"));
        }
        toml::from_slice(bytes).map_err(|error| {
            let message = format!("{path:?} is damaged: {}", error.message());
            Error::new(ErrorKind::Format, message, "build the image again")
        })
    }

    pub(crate) fn write(&self, path: &Path) -> Result<()> {
        let text = toml::to_string(self).map_err(std::io::Error::other);
        text.and_then(|text| std::fs::write(path, text)).cannot("write", path)
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub(crate) fn file_sha256(path: &Path) -> std::io::Result<String> {
    let mut hasher = Sha256::new();
    std::io::copy(&mut std::fs::File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
