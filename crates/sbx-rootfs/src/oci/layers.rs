//! The store's layers. Each is unpacked alone and once, whatever images have it.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Tarballs, flatten, require_digest};
use crate::archive;
use crate::collect::LAYERS;
use crate::copy::copy_tree;
use crate::error::{Context, Error, Result};
use crate::image::ROOT;
use crate::owners::Owners;
use crate::progress::Progress;
use crate::stage::Build;
use crate::unpack::{Budget, Contents, unpack};

/// Makes the build's root of the layers `ids`, lowest first.
pub(super) fn stage(
    build: &mut Build<'_>,
    ids: &[String],
    tarballs: Tarballs<'_>,
) -> Result<Owners> {
    let (store, max_size) = (build.store.subfolder(LAYERS)?, build.recipe.max_size);
    let layers: Vec<PathBuf> = ids.iter().map(|id| store.join(id)).collect();
    let mut budget = Budget::new(max_size);
    for (index, (layer, id)) in layers.iter().zip(ids).enumerate() {
        if !layer.exists() {
            let tarball = tarballs(index, build.progress)?;
            (build.progress)(Progress::Unpacking);
            add(&tarball, layer, id, &mut budget)?;
        }
    }
    let root = build.stage.join(ROOT);
    // An installer must not write through a link to a layer's file.
    let is_shared = build.recipe.packages().is_empty();
    let linked = if is_shared { root.clone() } else { build.stage.with_extension("linked") };
    let (owners, size) = flatten::flatten(&layers, &linked)?;
    if size > max_size {
        return Err(Error::too_large(max_size));
    }
    if !is_shared {
        copy_tree(&linked, &root, max_size)?;
    }
    Ok(owners)
}

/// If this fails so does the build, and what no generation names is removed before the next.
fn add(tarball: &Path, layer: &Path, id: &str, budget: &mut Budget) -> Result<()> {
    fs::create_dir(layer).cannot("create", layer)?;
    let mut stream = Hashed(archive::open(tarball)?, Sha256::new());
    let owners = unpack(&mut stream, &layer.join(ROOT), Contents::Layer, budget)?;
    require_digest("layer", &format!("{:x}", stream.1.finalize()), id)?;
    owners.write(layer)
}

struct Hashed(Box<dyn Read>, Sha256);

impl Read for Hashed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.update(&buffer[..*count]))
    }
}
