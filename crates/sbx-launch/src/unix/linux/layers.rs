//! Overlays that take the place of host folders.

use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::mount::MsFlags;

use super::mounts::{make_private, mount_overlay, mount_tmpfs};
use crate::setup::Layer;
use crate::unix::failure::{During, Result, Step};
use crate::unix::sys::mount::{attach, clone_tree, is_mount_point, open_real};

/// Where in its store a layer is mounted.
const MERGED: &str = "merged";
/// Whether set-id bits count is left to the bind that shows a layer inside.
const FLAGS: MsFlags = MsFlags::MS_NODEV;

/// Mounts each stored layer in its store, unless it is there. Gives the folders that this removed:
/// their blocks are freed on closing, which is slow enough to be put off.
pub(super) fn mount_stored(layers: &[Layer]) -> Result<Vec<OwnedFd>> {
    let mut removed = Vec::new();
    for layer in layers {
        let Some(store) = &layer.store else { continue };
        mount_in_store(layer, store.as_ref(), &mut removed).during_on(
            Step::Layer,
            "overlay",
            &layer.lower,
        )?;
    }
    Ok(removed)
}

/// Puts each layer in the place of its lower folder. If there is one, the mount namespace must be
/// this run's alone.
pub(super) fn put_in_place(layers: &[Layer]) -> Result<()> {
    if !layers.is_empty() {
        make_private().during(Step::Root, "detach from the host's mounts")?;
    }
    layers.iter().try_for_each(|it| cover_lower(it).during_on(Step::Layer, "overlay", &it.lower))
}

fn mount_in_store(layer: &Layer, dir: &Path, removed: &mut Vec<OwnedFd>) -> io::Result<()> {
    let merged = dir.join(MERGED);
    match is_mount_point(merged.as_os_str()) {
        Ok(true) => return Ok(()),
        Ok(false) => {}
        Err(_) => fs::create_dir_all(&merged)?,
    }
    // `volatile` spares the unmount a sync of the whole disk, and leaves a marker to remove.
    let marker = dir.join("work/work/incompat");
    if marker.exists() {
        // The kernel removes the outermost of these itself.
        let folders = marker.join("volatile");
        removed.extend(folders.ancestors().take(3).flat_map(|it| open_real(it.as_os_str())));
        fs::remove_dir_all(marker)?;
    }
    let frozen = layer.frozen.iter().map(|it| File::open(it).map(OwnedFd::from));
    let lowers = frozen.chain([Ok(open_real(&layer.lower)?)]).collect::<io::Result<Vec<_>>>()?;
    mount_overlay(&merged, &lowers, &File::open(dir)?.into(), FLAGS, ",volatile")
}

fn cover_lower(layer: &Layer) -> io::Result<()> {
    let lower = Path::new(&layer.lower);
    match &layer.store {
        Some(store) => {
            let merged = Path::new(store).join(MERGED);
            Ok(attach(clone_tree(AT_FDCWD, &merged)?, AT_FDCWD, lower)?)
        }
        None => {
            let original = open_real(&layer.lower)?;
            mount_tmpfs(lower, "mode=0700")?;
            mount_overlay(lower, &[original], &open_real(&layer.lower)?, FLAGS, "")
        }
    }
}
