//! An image in a folder: an OCI layout, or the output of `docker save`.
//!
//! Links are followed, as Bazel's layouts need. Nothing is used unless it has the right digest.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use oci_spec::image::{ANNOTATION_REF_NAME, Descriptor, ImageIndex};
use serde::Deserialize;

use super::{MAX_DOCUMENT_SIZE, Source, hex, malformed, parse, require_digest, verify};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::manifest::file_sha256;
use crate::progress::Progress;
use crate::stage::{Build, Origin};

/// An entry of `docker save`'s `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

struct Layout<'a>(&'a Path);

pub(crate) fn import(build: &mut Build<'_>, folder: &Path) -> Result<Origin> {
    let mut layout = Layout(folder);
    // Where there are both, the index may list platforms that were not saved.
    if let Ok(path) = layout.file("manifest.json") {
        return layout.import_saved(build, &parse::<Vec<Saved>>("manifest.json", &read(&path)?)?);
    }
    let mut index: ImageIndex = parse("index.json", &read(&layout.file("index.json")?)?)?;
    let name = |it: &Descriptor| it.annotations().as_ref()?.get(ANNOTATION_REF_NAME).cloned();
    let entries = index.manifests();
    let is_only = entries.windows(2).all(|pair| name(&pair[0]) == name(&pair[1]))
        && entries.iter().filter(|it| it.platform().is_none()).count() < 2;
    let chosen = choose(build.name, entries, is_only, |it| Vec::from_iter(name(it)))?;
    index.set_manifests(chosen.into_iter().cloned().collect());
    super::stage(build, &mut layout, index.to_string().unwrap_or_default().into_bytes())
}

/// The entries of the only image, or else of the one that has the new image's name.
fn choose<'a, T>(
    name: &str,
    entries: &'a [T],
    is_only: bool,
    names: impl Fn(&T) -> Vec<String>,
) -> Result<Vec<&'a T>> {
    let is_named = |known: &String| [name, &format!("{name}:latest")].contains(&known.as_str());
    let chosen =
        Vec::from_iter(entries.iter().filter(|it| is_only || names(it).iter().any(is_named)));
    if !chosen.is_empty() {
        return Ok(chosen);
    }
    let known: Vec<String> = entries.iter().flat_map(names).take(16).collect();
    Err(Error::new(
        ErrorKind::Invalid,
        format!("the source holds {} container images, named {known:?}", entries.len()),
        "give the new image one of those names, or save just one",
    ))
}

impl Layout<'_> {
    fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        if path.is_file() {
            Ok(path)
        } else {
            Err(malformed("layout", &format!("{name:?} is missing")))
        }
    }

    fn import_saved(&self, build: &mut Build<'_>, saved: &[Saved]) -> Result<Origin> {
        let saved = choose(build.name, saved, saved.len() == 1, |it| {
            it.repo_tags.clone().unwrap_or_default()
        })?[0];
        let config = read(&self.file(&saved.config)?)?;
        // Its file is named by its digest.
        let name = saved.config.trim_end_matches(".json").rsplit(['/', ':']).next();
        verify("configuration", &config, &name.unwrap_or_default().escape_debug().to_string())?;
        let layers = saved.layers.as_deref().unwrap_or_default();
        super::assemble(build, &config, layers.len(), &mut |index, _| self.file(&layers[index]))
    }
}

impl Source for Layout<'_> {
    fn manifest(&mut self, sha256: &str, _: &mut dyn FnMut(Progress)) -> Result<Vec<u8>> {
        read(&self.file(&format!("blobs/sha256/{sha256}"))?)
    }

    fn blob(&mut self, blob: &Descriptor, _: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let expected = hex(blob.digest())?;
        let path = self.file(&format!("blobs/sha256/{expected}"))?;
        if path.metadata().cannot("read", &path)?.len() != blob.size() {
            return Err(malformed("layout", &format!("the blob {expected} has the wrong size")));
        }
        require_digest("blob", &file_sha256(&path).cannot("read", &path)?, expected).map(|()| path)
    }
}

/// A document, which is cut once it is past the limit.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = File::open(path).cannot("open", path)?;
    file.take(MAX_DOCUMENT_SIZE + 1).read_to_end(&mut bytes).cannot("read", path)?;
    Ok(bytes)
}
