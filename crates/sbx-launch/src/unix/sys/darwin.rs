//! The folders that macOS keeps for each user.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub(crate) fn temp_dir() -> Option<PathBuf> {
    let mut path = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the call writes no more than the given length.
    let size = unsafe {
        libc::confstr(libc::_CS_DARWIN_USER_TEMP_DIR, path.as_mut_ptr().cast(), path.len())
    };
    let path = CStr::from_bytes_with_nul(path.get(..size)?).ok()?;
    Some(OsStr::from_bytes(path.to_bytes()).into())
}
