//! The locks and records of the registry.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use sbx_exec::{Error, ErrorKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

const VERSION: u64 = 1;

pub(super) fn make_private(dir: &Path) -> Result<(), Error> {
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        if dir.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))
    };
    make().map_err(cannot("use", dir))
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let hint = "check that folder, or choose another with SBX_HOME";
        Error::new(ErrorKind::Setup, format!("cannot {verb} {path:?}: {cause}"), hint)
    }
}

pub(super) fn locked(path: &Path) -> Result<File, Error> {
    let file = File::options().append(true).create(true).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(cannot("lock", path))
}

pub(super) fn is_held(path: &Path) -> Result<bool, Error> {
    match File::open(path).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) if cause.kind() != io::ErrorKind::NotFound => {
            Err(cannot("lock", path)(cause))
        }
        _ => Ok(false),
    }
}

/// The names in `dir` that are a `T`.
pub(super) fn names_in<T: std::str::FromStr>(dir: &Path) -> Result<Vec<T>, Error> {
    match fs::read_dir(dir) {
        Ok(entries) => {
            Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(cannot("read", dir)(cause)),
    }
}

pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let write = || {
        let mut document = serde_json::to_value(value)?;
        document["version"] = VERSION.into();
        let temporary = path.with_extension("new");
        fs::write(&temporary, document.to_string())?;
        fs::rename(temporary, path)
    };
    write().map_err(cannot("write", path))
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(cannot("read", path))?,
    };
    let document: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let problem = match document["version"].as_u64() {
        Some(version) if version > VERSION => {
            format!("has format version {version}, from a newer sbx")
        }
        _ => match serde_json::from_value(document) {
            Ok(value) => return Ok(Some(value)),
            Err(_) => "is damaged".into(),
        },
    };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{path:?} {problem}"),
        "stop that instance and start it again",
    ))
}
