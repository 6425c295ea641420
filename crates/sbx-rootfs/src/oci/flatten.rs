//! One root from a stack of layers, by hard links. It is built from the top layer down, so nothing
//! is ever replaced and no link is followed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::copy::stamp;
use crate::error::{Context, Result};
use crate::image::ROOT;
use crate::owners::Owners;

/// Before a name that is deleted from the lower layers.
const WHITEOUT: &[u8] = b".wh.";
/// In a folder that hides all that the lower layers have in it.
const OPAQUE: &str = ".wh..wh..opq";

/// The topmost entry of a name, and for a folder the layers that add to it, from the top.
struct Entry {
    metadata: Metadata,
    layers: Vec<usize>,
}

/// Makes `target` of `layers`, lowest first. Gives the bytes in its files too.
pub(super) fn flatten(layers: &[PathBuf], target: &Path) -> Result<(Owners, u64)> {
    let tables = layers.iter().map(|layer| Owners::read(layer)).collect::<Result<Vec<_>>>()?;
    let roots: Vec<PathBuf> = layers.iter().map(|layer| layer.join(ROOT)).collect();
    let (mut owners, mut size, mut inodes) = (Owners::default(), 0u64, HashSet::new());
    let mut filled = Vec::new();
    fs::create_dir(target).cannot("create", target)?;
    let mut pending = vec![(PathBuf::new(), Vec::from_iter((0..roots.len()).rev()))];
    while let Some((folder, stack)) = pending.pop() {
        for (name, Entry { metadata, layers }) in visible(&roots, &folder, &stack)? {
            let (name, top) = (folder.join(name), layers[0]);
            let path = target.join(&name);
            owners.0.extend(tables[top].0.get(&name).map(|owner| (name.clone(), *owner)));
            if metadata.is_dir() {
                fs::create_dir(&path).cannot("create", &path)?;
                filled.push((path, metadata));
                pending.push((name, layers));
            } else {
                fs::hard_link(roots[top].join(name), &path).cannot("create", &path)?;
                size += if inodes.insert(metadata.ino()) { metadata.len() } else { 0 };
            }
        }
    }
    filled.iter().try_for_each(|(path, metadata)| stamp(path, metadata.mode(), metadata))?;
    Ok((owners, size))
}

/// What shows in `folder`, which is a real folder in each layer of `stack`.
fn visible(roots: &[PathBuf], folder: &Path, stack: &[usize]) -> Result<BTreeMap<OsString, Entry>> {
    let mut entries: BTreeMap<OsString, Entry> = BTreeMap::new();
    let mut hidden: HashSet<OsString> = HashSet::new();
    for &layer in stack {
        let path = roots[layer].join(folder);
        let (mut hides, mut is_opaque) = (Vec::new(), false);
        for found in fs::read_dir(&path).cannot("read", &path)? {
            let found = found.cannot("read", &path)?;
            let name = found.file_name();
            is_opaque |= name == OPAQUE;
            if let Some(deleted) = name.as_bytes().strip_prefix(WHITEOUT) {
                hides.push(OsStr::from_bytes(deleted).to_owned());
            } else if !hidden.contains(&name) {
                let metadata = found.metadata().cannot("read", &found.path())?;
                let is_dir = metadata.is_dir();
                hides.extend((!is_dir).then(|| name.clone()));
                let entry = entries.entry(name).or_insert(Entry { metadata, layers: Vec::new() });
                entry.layers.extend((is_dir || entry.layers.is_empty()).then_some(layer));
            }
        }
        if is_opaque {
            break;
        }
        hidden.extend(hides);
    }
    Ok(entries)
}
