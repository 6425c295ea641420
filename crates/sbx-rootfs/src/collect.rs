//! Pins, and the deletion of what nothing refers to.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::error::{Context, Result, if_present};
use crate::image::{GenerationId, IN_USE, Image};
use crate::lock::Lock;
use crate::manifest::sha256;
use crate::remove::remove_tree;
use crate::store::{ImageStore, entries};

pub(crate) const BUILD_LOCK: &str = "build.lock";
pub(crate) const LAYERS: &str = "layers";

impl ImageStore {
    /// Keeps `image`'s generation for `holder`, a file or folder, until it is unpinned or `holder`
    /// is deleted. If `holder` does not exist yet, keep `image` open until it does.
    pub fn pin(&self, image: &Image, holder: &Path) -> Result<()> {
        let (link, target) = self.pin_link(image.generation(), holder)?;
        match symlink(target, &link) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            other => other.cannot("create", &link),
        }
    }

    /// Takes back `holder`'s pin, if there is one. [`collect`](Self::collect) frees the space.
    pub fn unpin(&self, generation: &GenerationId, holder: &Path) -> Result<()> {
        if !self.generation_folder(generation).exists() {
            return Ok(());
        }
        let (link, _) = self.pin_link(generation, holder)?;
        if_present(fs::remove_file(&link)).map(drop).cannot("remove", &link)
    }

    /// A pin is a symlink to its holder, relative so that the two can be moved together.
    fn pin_link(&self, id: &GenerationId, holder: &Path) -> Result<(PathBuf, PathBuf)> {
        let pins = self.generation_folder(id).join("pins");
        let pins = pins.canonicalize().cannot("open", &pins)?;
        let holder = std::path::absolute(holder).cannot("find", holder)?;
        let parent = holder.parent().unwrap_or(&holder);
        let parent = parent.canonicalize().cannot("find", parent)?;
        let common = pins.iter().zip(&parent).take_while(|(a, b)| a == b).count();
        let mut target: PathBuf = pins.iter().skip(common).map(|_| "..").collect();
        target.extend(parent.iter().skip(common).chain(holder.file_name()));
        Ok((pins.join(&sha256(target.as_os_str().as_bytes())[..32]), target))
    }

    /// Deletes the generations that no name, pin or open [`Image`] refers to, and what killed
    /// builds left. Returns the deleted generations. Building and removing do this by themselves.
    pub fn collect(&self) -> Result<Vec<GenerationId>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let path = self.folder.join("collect.lock");
        let _collecting = Lock::exclusive(&path).cannot("lock", &path)?;
        let trash = self.subfolder("trash")?;
        let mut collected = Vec::new();
        for id in self.generations()? {
            let folder = self.generation_folder(&id);
            // A new name or pin needs an open image, so none can appear while this lock is held.
            if let Some(_unused) =
                Lock::try_exclusive(&folder.join(IN_USE)).cannot("lock", &folder)?
                && !self.is_named(&id)?
                && !is_pinned(&folder.join("pins"))?
            {
                fs::rename(&folder, trash.join(id.as_str())).cannot("remove", &folder)?;
                collected.push(id);
            }
        }
        remove_tree(&trash)?;

        let path = self.folder.join(BUILD_LOCK);
        if let Some(_idle) = Lock::try_exclusive(&path).cannot("lock", &path)? {
            self.remove_build_leftovers()?;
        }
        Ok(collected)
    }

    /// Only a published generation vouches that a layer is whole and on the disk.
    pub(crate) fn remove_build_leftovers(&self) -> Result<()> {
        let mut wanted: HashSet<String> = HashSet::new();
        for id in self.generations()? {
            let manifest = match self.open_generation(&id) {
                Ok(Image { manifest, .. }) => manifest,
                // Its layers may be wanted all the same.
                Err(error) if error.kind() == crate::ErrorKind::Io => return Ok(()),
                Err(_) => continue,
            };
            wanted.extend(manifest.sha256);
            wanted.extend(manifest.container.into_iter().flat_map(|container| container.layers));
        }
        for folder in [LAYERS, "downloads"].map(|name| self.folder.join(name)) {
            let mut unwanted = entries(&folder)?.into_iter().filter(|name| !wanted.contains(name));
            unwanted.try_for_each(|name| remove_tree(&folder.join(name)))?;
        }
        // A killed build's installer may linger.
        let _ = remove_tree(&self.folder.join("staging"));
        Ok(())
    }

    fn generations(&self) -> Result<Vec<GenerationId>> {
        let names = entries(&self.folder.join("generations"))?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    fn is_named(&self, id: &GenerationId) -> Result<bool> {
        for name in self.list()? {
            if self.current(&name)?.as_ref() == Some(id) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A pin lapses only when its holder is surely deleted: absent from a folder that is still there.
fn is_pinned(pins: &Path) -> Result<bool> {
    let has_lapsed = |name: &String| {
        fs::read_link(pins.join(name)).is_ok_and(|target| {
            let holder = pins.join(target);
            matches!(holder.try_exists(), Ok(false)) && holder.parent().is_some_and(Path::is_dir)
        })
    };
    Ok(!entries(pins)?.iter().all(has_lapsed))
}
