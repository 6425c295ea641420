//! Replacing a workspace's parts so that a kill leaves all the old ones or all the new.
//!
//! Each new part is first made as `PART.restored`. The record comes last: once it has that name, the
//! restore has happened, and whoever next reads the workspace moves what is left into place.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result, if_present};
use crate::lock::Lock;
use crate::record::{FILES, LAYERS, RECORD, ROOT_COPY, TMP};

pub(crate) const TRASH_PREFIX: &str = ".trash-";
/// In the order in which they move.
pub(crate) const PARTS: [&str; 4] = [FILES, TMP, LAYERS, ROOT_COPY];

pub(crate) fn restored(workspace: &Path, part: &str) -> PathBuf {
    workspace.join(part).with_extension("restored")
}

/// Completes a restore that has happened. Any step can be repeated.
pub(crate) fn finish(folder: &Path) -> Result<()> {
    let record = restored(folder, RECORD);
    if !record.exists() {
        return Ok(());
    }
    let _finishing = Lock::exclusive(&folder.join("restore.lock")).cannot("lock", folder)?;
    if !record.exists() {
        return Ok(());
    }
    // Until the first part has moved, a missing one is known to be one that the snapshot lacks.
    if restored(folder, PARTS[0]).exists() {
        PARTS.iter().try_for_each(|part| set_aside(&folder.join(part)).map(drop))?;
    }
    for part in PARTS.iter().chain([&RECORD]) {
        let from = restored(folder, part);
        if from.exists() {
            fs::rename(&from, folder.join(part)).cannot("restore", &from)?;
        }
    }
    Ok(())
}

/// Renames `path`, if it exists, to be swept up. Staying in the same folder needs no free space, and
/// no access to `path` itself.
pub(crate) fn set_aside(path: &Path) -> Result<Option<PathBuf>> {
    let Some(found) = if_present(path.symlink_metadata()).cannot("remove", path)? else {
        return Ok(None);
    };
    let trash = path.with_file_name(format!("{TRASH_PREFIX}{}", found.ino()));
    fs::rename(path, &trash).cannot("remove", path).map(|()| Some(trash))
}
