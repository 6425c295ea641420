//! Copies a root, sharing blocks where the file system can.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File, Metadata, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::owners::{Owner, Owners};
use crate::prepare::{file_mode, folder_mode};

/// Copies `source` to the new folder `target` with modes, times, symlinks and hard links.
/// Devices, pipes and sockets are skipped.
pub(crate) fn copy_tree(source: &Path, target: &Path, max_size: u64) -> Result<Owners> {
    let top = source.metadata().cannot("read", source)?;
    // A root that has served as a chroot may still have the host's own mounted in it.
    let kernel_folders = ["dev", "proc", "sys"].map(|name| source.join(name));
    let mut copies: HashMap<(u64, u64), PathBuf> = HashMap::new();
    let mut size = 0u64;
    let mut filled = Vec::new();
    let mut owners = Owners::default();
    let owner =
        |it: &Metadata| Owner { uid: it.uid().into(), gid: it.gid().into(), mode: it.mode() };
    let mut pending = vec![(source.to_owned(), target.to_owned(), top.clone())];

    while let Some((from, to, metadata)) = pending.pop() {
        let stored_mode = if metadata.is_dir() { folder_mode } else { file_mode }(metadata.mode());
        let name = to.strip_prefix(target).unwrap_or(&to);
        owners.note(name, owner(&metadata).packed_by(owner(&top)), stored_mode);
        if metadata.is_dir() {
            fs::create_dir(&to).cannot("create", &to)?;
            if metadata.dev() == top.dev() || !kernel_folders.contains(&from) {
                for entry in fs::read_dir(&from).cannot("read", &from)? {
                    let entry = entry.cannot("read", &from)?;
                    let metadata = entry.metadata().cannot("read", &entry.path())?;
                    pending.push((entry.path(), to.join(entry.file_name()), metadata));
                }
            }
            filled.push((to, metadata));
        } else if metadata.is_symlink() {
            symlink(fs::read_link(&from).cannot("read", &from)?, &to).cannot("create", &to)?;
        } else if metadata.is_file() {
            if metadata.nlink() > 1 {
                match copies.entry((metadata.dev(), metadata.ino())) {
                    Entry::Occupied(first) => {
                        fs::hard_link(first.get(), &to).cannot("create", &to)?;
                        continue;
                    }
                    Entry::Vacant(slot) => drop(slot.insert(to.clone())),
                }
            }
            size = size.saturating_add(metadata.len());
            if size > max_size {
                return Err(Error::too_large(max_size));
            }
            reflink_copy::reflink_or_copy(&from, &to).cannot("copy", &from)?;
            stamp(&to, stored_mode, &metadata)?;
        }
    }
    filled
        .iter()
        .try_for_each(|(to, metadata)| stamp(to, folder_mode(metadata.mode()), metadata))?;
    Ok(owners)
}

pub(crate) fn stamp(path: &Path, mode: u32, original: &Metadata) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .and_then(|()| File::open(path)?.set_modified(original.modified()?))
        .cannot("set up", path)
}
