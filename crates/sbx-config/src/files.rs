//! Reading small files, and replacing them atomically.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result, invalid};

pub(crate) const MAX_BYTES: u64 = 1 << 20;

/// Who could have put the file there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    /// The user, who may mean a link or a pipe.
    User,
    /// A checkout or a sandbox: only a regular file will do.
    Anyone,
}

/// The file's bytes, or `None` if it does not exist.
pub(crate) fn read(path: &Path, author: Author) -> Result<Option<Vec<u8>>> {
    let not_regular = || {
        invalid(
            format!("{path:?} is a link, a folder or a special file"),
            "put a regular file there, or name the real file yourself",
        )
    };
    let file = match open(path, author) {
        Ok(file) => file,
        Err(cause) if is_absent(&cause) => return Ok(None),
        Err(_) if author == Author::Anyone && path.is_symlink() => return Err(not_regular()),
        Err(cause) => return Err(failed("read", path, &cause)),
    };
    let metadata = file.metadata().map_err(|cause| failed("read", path, &cause))?;
    if metadata.is_dir() || author == Author::Anyone && !metadata.is_file() {
        return Err(not_regular());
    }
    let mut bytes = Vec::with_capacity(metadata.len().min(MAX_BYTES) as usize + 1);
    let read = file.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|cause| failed("read", path, &cause))? as u64 > MAX_BYTES {
        return Err(too_large(&format!("{path:?}")));
    }
    Ok(Some(bytes))
}

/// Keeps two edits at once from losing one. Not every system can lock a folder.
pub(crate) fn lock_folder_of(file: &Path) -> Result<Option<File>> {
    let dir = file.parent().unwrap_or(file);
    create_private_dir(dir).map_err(|cause| failed("create", dir, &cause))?;
    Ok(File::open(dir).ok().filter(|dir| dir.lock().is_ok()))
}

pub(crate) fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|cause| failed("find", path, &cause))
}

pub(crate) fn too_large(name: &str) -> Error {
    invalid(format!("{name} is larger than 1 MiB"), "check that it is the right file, or trim it")
}

pub(crate) fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

fn open(path: &Path, author: Author) -> io::Result<File> {
    let mut options = File::options();
    if author == Author::Anyone {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY,
        );
        #[cfg(not(unix))]
        if path.is_symlink() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
    }
    options.read(true).open(path)
}

pub(crate) fn failed(verb: &str, path: &Path, cause: &io::Error) -> Error {
    let message = format!("cannot {verb} {path:?}: {cause}");
    Error::new(ErrorKind::Setup, message, "check the path and its permissions")
}

pub(crate) fn create_private_dir(dir: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

/// Replaces `path` in one step, keeping its permissions and, where allowed, its owner.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let dir = path.parent().unwrap_or(path);
        create_private_dir(dir)?;
        let mut new = tempfile::NamedTempFile::new_in(dir)?;
        new.write_all(bytes)?;
        if let Ok(old) = fs::metadata(path) {
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away; for anyone else it stays theirs.
                fchown(new.as_file(), Some(old.uid()), Some(old.gid())).ok();
            }
            new.as_file().set_permissions(old.permissions())?;
        }
        new.as_file().sync_all()?;
        new.persist(path)?;
        Ok(())
    };
    write().map_err(|cause| failed("write", path, &cause))
}
