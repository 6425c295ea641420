//! Whole trees of files. No link is followed.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::Path;

/// Copying a cache up to this size takes a few tens of milliseconds.
const MAX_COPIED_ENTRIES: usize = 2000;
const MAX_COPIED_BYTES: u64 = 64 << 20;

/// Calls `visit` with all that is below `top`, for as long as it says yes. Gives whether it did.
pub(crate) fn walk(top: &Path, mut visit: impl FnMut(&Path, &Metadata) -> bool) -> bool {
    let mut pending = vec![top.to_owned()];
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            if !visit(&entry.path(), &found) {
                return false;
            }
            pending.extend(found.is_dir().then(|| entry.path()));
        }
    }
    true
}

/// Whether `cache` is worth copying.
pub fn is_small(cache: &Path) -> bool {
    let (mut entries, mut bytes) = (0, 0);
    walk(cache, |_, found| {
        (entries, bytes) = (entries + 1, bytes + found.len());
        entries <= MAX_COPIED_ENTRIES && bytes <= MAX_COPIED_BYTES
    })
}

/// Gives the owner of `path` the permissions `bits`, if it lacks them.
pub(crate) fn allow(path: &Path, found: &Metadata, bits: u32) -> io::Result<()> {
    match found.mode() & bits == bits {
        true => Ok(()),
        false => fs::set_permissions(path, Permissions::from_mode(found.mode() | bits)),
    }
}

/// Removes whatever is at `path`. No command may be able to write there.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(top) if top.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Go makes its modules read-only.
            allow(path, &top, 0o700)?;
            walk(path, |path, found| !found.is_dir() || allow(path, found, 0o700).is_ok());
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Copies a file or link to the free name `to`, by a reflink where the file system has those.
/// Gives false for anything else, and for a file that is mostly holes and would fill the disk.
pub(crate) fn copy_file(from: &Path, found: &Metadata, to: &Path) -> io::Result<bool> {
    if found.is_symlink() {
        return symlink(fs::read_link(from)?, to).map(|()| true);
    }
    if !found.is_file() || found.len() > MAX_COPIED_BYTES + 1024 * found.blocks() {
        return Ok(false);
    }
    let mut source = File::open(from)?;
    let mut copy =
        File::options().write(true).create_new(true).mode(found.mode() & 0o777).open(to)?;
    io::copy(&mut source, &mut copy)?;
    copy.set_modified(found.modified()?).map(|()| true)
}

/// Copies the folder `from` to the free name `to`. What cannot be read is left out.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    let mut result = Ok(());
    walk(from, |path, found| {
        let to = to.join(path.strip_prefix(from).unwrap_or(path));
        let made =
            if found.is_dir() { fs::create_dir(to) } else { copy_file(path, found, &to).map(drop) };
        use io::ErrorKind::{NotFound, PermissionDenied};
        result = made.or_else(|it| {
            if matches!(it.kind(), NotFound | PermissionDenied) { Ok(()) } else { Err(it) }
        });
        result.is_ok()
    });
    result
}
