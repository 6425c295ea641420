//! Noticing what a command leaves in folders that go with the sandbox.

use std::collections::BTreeSet;
use std::ffi::OsString;

/// More would not fit in a warning.
const MAX_NAMES: usize = 1000;

/// The paths in `folders`, but for tools' own dot-folders.
pub(super) fn list(folders: &[OsString]) -> BTreeSet<OsString> {
    let entries = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let shown = entries.filter(|entry| {
        !entry.file_name().as_encoded_bytes().starts_with(b".")
            || entry.file_type().is_ok_and(|it| it.is_file())
    });
    shown.take(MAX_NAMES).map(|entry| entry.path().into()).collect()
}
