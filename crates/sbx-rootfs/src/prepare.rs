//! Makes a staged root fit to run in, and checks that it is.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, ErrorKind, Result};
use crate::recipe::{Recipe, Source, Tier};
use crate::remove::remove_tree;
use crate::resolve::{Outside, has_file, resolve};

/// Without set-id bits, which would lend the builder's identity to other users of the host, and
/// readable by the owner, who must be able to copy the file.
pub(crate) fn file_mode(mode: u32) -> u32 {
    mode & 0o777 | 0o400
}

pub(crate) fn folder_mode(mode: u32) -> u32 {
    mode & 0o1777 | 0o500
}

/// Adds the places that a sandbox mounts on, since it cannot create them in a read-only root.
pub(crate) fn add_mount_points(root: &Path) -> Result<()> {
    set_mode(root, 0o755).cannot("set up", root)?;
    for name in ["dev", "etc", "proc", "sys", "tmp", "var", "workspace"] {
        let path = root.join(name);
        if path.symlink_metadata().is_err() {
            let mode = if name == "tmp" { 0o1777 } else { 0o755 };
            fs::create_dir(&path).and_then(|()| set_mode(&path, mode)).cannot("create", &path)?;
        }
    }
    for name in ["/etc/hosts", "/etc/resolv.conf"] {
        if !has_file(root, name) {
            write_file(root, name, "")?;
        }
    }
    Ok(())
}

/// Puts a regular file at `name`, in place of whatever is there.
pub(crate) fn write_file(root: &Path, name: &str, text: &str) -> Result<()> {
    let path = vacate(root, name)?;
    fs::write(&path, text).and_then(|()| set_mode(&path, 0o644)).cannot("write", &path)
}

/// Makes the folder `name` if nothing is there, as Docker does for an image's working folder.
pub(crate) fn add_folder(root: &Path, name: &str) -> Result<()> {
    match resolve(root, Path::new(name), Outside::Clamp) {
        Some(path) if !path.exists() => fs::create_dir_all(&path).cannot("create", &path),
        _ => Ok(()),
    }
}

/// Gives a sandbox one temporary folder instead of two.
pub(crate) fn link_var_tmp(root: &Path) -> Result<()> {
    if root.join("tmp").is_symlink() {
        return Ok(()); // It may lead to /var/tmp.
    }
    let path = vacate(root, "/var/tmp")?;
    symlink("/tmp", &path).cannot("create", &path)
}

/// The host path of `name`, with its folder present and itself absent.
fn vacate(root: &Path, name: &str) -> Result<PathBuf> {
    let (folder, last) = name.rsplit_once('/').unwrap_or(("", name));
    let folder = resolve(root, Path::new(folder), Outside::Clamp);
    let folder = folder.ok_or(rustix::io::Errno::LOOP).cannot("create", Path::new(name))?;
    fs::create_dir_all(&folder).cannot("create", &folder)?;
    // Nix makes every folder read-only.
    let mode = folder.metadata().cannot("open", &folder)?.mode();
    set_mode(&folder, mode | 0o200).cannot("set up", &folder)?;
    let path = folder.join(last);
    remove_tree(&path)?;
    Ok(path)
}

pub(crate) fn check_ready(root: &Path, recipe: &Recipe, is_container: bool) -> Result<()> {
    let needs = [
        ("/bin/sh", !is_container, "give a root file system, with bin and etc at its top"),
        ("/etc/alpine-release", recipe.source == Source::Alpine, "use another mirror"),
        ("/usr/bin/python3", recipe.tier >= Tier::Base, "check apk's output, or use tier 0"),
    ];
    match needs.into_iter().find(|&(file, needed, _)| needed && !has_file(root, file)) {
        None => Ok(()),
        Some((file, _, hint)) => {
            Err(Error::new(ErrorKind::NotReady, format!("the image has no {file}"), hint))
        }
    }
}

/// Applies the rules on modes to what the installer added, and returns the bytes in all files.
pub(crate) fn seal(root: &Path) -> Result<u64> {
    let mut size = 0u64;
    let mut linked = std::collections::HashSet::new();
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata().cannot("read", &path)?;
        let mode = metadata.mode() & 0o7777;
        let wanted = if metadata.is_dir() { folder_mode(mode) } else { file_mode(mode) };
        if wanted != mode && !metadata.is_symlink() {
            set_mode(&path, wanted).cannot("set up", &path)?;
        }
        if metadata.is_dir() {
            for entry in fs::read_dir(&path).cannot("read", &path)? {
                pending.push(entry.cannot("read", &path)?.path());
            }
        } else if metadata.is_file() && (metadata.nlink() == 1 || linked.insert(metadata.ino())) {
            size = size.saturating_add(metadata.len());
        }
    }
    Ok(size)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}
