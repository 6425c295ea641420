//! Versioned TOML files, replaced atomically.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use sbx_policy::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Context, Result, if_present};

pub(crate) const VERSION: u32 = 1;

/// `None` if there is no file. `remedy` is the hint for a damaged one.
pub(crate) fn read<T: DeserializeOwned>(path: &Path, remedy: &str) -> Result<Option<T>> {
    let Some(bytes) = if_present(fs::read(path)).cannot("read", path)? else { return Ok(None) };
    let bytes = Zeroizing::new(bytes);
    refuse_newer(&bytes, path)?;
    // The parser's message could quote a key, so it is left out.
    toml::from_slice(&bytes).map(Some).map_err(|_| damaged(path, remedy))
}

pub(crate) fn refuse_newer(bytes: &[u8], path: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match toml::from_slice(bytes) {
        Ok(Versioned { version }) if version > VERSION => Err(Error::new(
            ErrorKind::Invalid,
            format!("{path:?} has format version {version}, newer than {VERSION}"),
            "upgrade sbx",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn damaged(path: &Path, remedy: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("{path:?} is damaged"), remedy)
}

/// Writes a file of mode 0600 without waiting for the disk.
pub(crate) fn create(path: &Path, value: &impl Serialize) -> io::Result<File> {
    let text = Zeroizing::new(toml::to_string(value).map_err(io::Error::other)?);
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

/// Replaces a file durably. The caller holds the lock on it.
pub(crate) fn replace(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension("new");
    let written = if_present(fs::remove_file(&draft))
        .and_then(|_| create(&draft, value)?.sync_all())
        .and_then(|()| fs::rename(&draft, path))
        .and_then(|()| File::open(path.parent().unwrap_or(path))?.sync_all());
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written.cannot("write", path)
}

pub(crate) fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot("create", path)
}
