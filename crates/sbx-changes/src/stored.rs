//! Versioned JSON files, replaced atomically.

use std::borrow::Borrow;
use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::text::Context;

pub(crate) const VERSION: u32 = 1;

/// A path, stored with `%XX` for each byte that is not plain ASCII.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Escaped(pub(crate) PathBuf);

/// A path inside the project, stored likewise.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "Escaped", try_from = "Escaped")]
pub(crate) struct Name(pub(crate) PathBuf);

impl Borrow<Path> for Name {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl Borrow<Path> for Escaped {
    fn borrow(&self) -> &Path {
        &self.0
    }
}

impl AsRef<Path> for Escaped {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl std::ops::Deref for Escaped {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Serialize for Escaped {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Escaped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let bytes = self.0.as_os_str().as_bytes();
        let mut text = String::with_capacity(bytes.len());
        for &byte in bytes {
            match byte {
                b' '..=b'~' if byte != b'%' => text.push(byte as char),
                _ => text += &format!("%{byte:02X}"),
            }
        }
        f.write_str(&text)
    }
}

impl TryFrom<String> for Escaped {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if !text.contains('%') {
            return Ok(Self(text.into()));
        }
        let mut pieces = text.split('%');
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        for piece in pieces {
            let (code, rest) = piece.split_at_checked(2).ok_or("bad escape")?;
            bytes.push(u8::from_str_radix(code, 16).map_err(|_| "bad escape")?);
            bytes.extend(rest.bytes());
        }
        Ok(Self(OsString::from_vec(bytes).into()))
    }
}

impl From<Name> for Escaped {
    fn from(name: Name) -> Self {
        Self(name.0)
    }
}

impl TryFrom<Escaped> for Name {
    type Error = &'static str;

    fn try_from(Escaped(path): Escaped) -> Result<Self, Self::Error> {
        let inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        inside.then_some(Self(path)).ok_or("a path outside the project")
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    pub(crate) version: u32,
    pub(crate) data: T,
}

pub(crate) fn check_version(version: u32, newest: u32, path: &Path) -> Result<(), Error> {
    if version <= newest {
        return Ok(());
    }
    let message =
        format!("{} has format version {version}, newer than {newest}", printable_path(path));
    Err(Error::new(ErrorKind::Invalid, message, "use the newer sbx that wrote it"))
}

/// A stored file. A power failure can leave any that was not synced empty or cut.
pub(crate) enum Found<T> {
    Missing,
    Damaged,
    Whole(T),
}

impl<T> Found<T> {
    pub(crate) fn whole(self) -> Option<T> {
        if let Self::Whole(data) = self { Some(data) } else { None }
    }
}

pub(crate) fn find<T: DeserializeOwned>(path: &Path) -> Result<Found<T>, Error> {
    Ok(match find_up_to(VERSION, path)? {
        Found::Missing => Found::Missing,
        Found::Damaged => Found::Damaged,
        Found::Whole(file) => Found::Whole(file.data),
    })
}

/// As [`find`], for a file that has versions up to `newest`.
pub(crate) fn find_up_to<T: DeserializeOwned>(
    newest: u32,
    path: &Path,
) -> Result<Found<Versioned<T>>, Error> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Missing),
        read => read.at("read", path)?,
    };
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Ok(Header { version }) = serde_json::from_slice(&bytes) else { return Ok(Found::Damaged) };
    check_version(version, newest, path)?;
    Ok(serde_json::from_slice(&bytes).map_or(Found::Damaged, Found::Whole))
}

pub(crate) fn save(path: &Path, data: &impl Serialize, durably: bool) -> Result<(), Error> {
    write(path, durably, json(VERSION, data)).at("write", path)
}

pub(crate) fn json(
    version: u32,
    data: &impl Serialize,
) -> impl FnOnce(&mut dyn Write) -> io::Result<()> {
    move |out| out.write_all(&serde_json::to_vec(&Versioned { version, data })?)
}

/// As [`save`], but tells whether the disk had room. A run can fill it, and must stay reviewable.
pub(crate) fn save_if_room(
    path: &Path,
    data: &impl Serialize,
    durably: bool,
) -> Result<bool, Error> {
    write_if_room(path, durably, json(VERSION, data))
}

pub(crate) fn write_if_room(
    path: &Path,
    durably: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<bool, Error> {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    match write(path, durably, fill) {
        Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
            remove(&path.with_extension("new")).map(|()| false)
        }
        written => written.at("write", path).map(|()| true),
    }
}

/// The caller holds the entry's lock, so one temporary name is enough.
fn write(
    path: &Path,
    durably: bool,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = path.with_extension("new");
    let mut out = BufWriter::new(File::create(&temporary)?);
    fill(&mut out)?;
    let file = out.into_inner()?;
    if durably {
        file.sync_all()?;
    }
    fs::rename(&temporary, path)?;
    match path.parent() {
        Some(parent) if durably => File::open(parent)?.sync_all(),
        _ => Ok(()),
    }
}

pub(crate) fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.at("remove", path),
    }
}
