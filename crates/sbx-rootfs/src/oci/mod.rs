//! Container images: from an index to a manifest, its configuration and its layers.

mod flatten;
mod layers;
mod layout;
mod login;
mod registry;

use std::path::{Path, PathBuf};

pub(crate) use layout::import;
use oci_spec::image::{
    Descriptor, Digest, DigestAlgorithm, ImageConfiguration, ImageIndex, ImageManifest, Os,
};
pub(crate) use registry::pull;
use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Container, sha256};
use crate::progress::Progress;
use crate::stage::{Build, Origin};

/// Of an index, a manifest or a configuration. Registries accept no more either.
const MAX_DOCUMENT_SIZE: u64 = 4 << 20;
const MAX_INDEX_DEPTH: usize = 8;
/// Twice Docker's own limit.
const MAX_LAYERS: usize = 256;

/// Where an image's parts come from.
trait Source {
    /// An index or a manifest, which is cut once it is past the limit.
    fn manifest(&mut self, sha256: &str, progress: &mut dyn FnMut(Progress)) -> Result<Vec<u8>>;

    /// A file that has `blob`'s digest.
    fn blob(&mut self, blob: &Descriptor, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf>;
}

/// Stages the image that `document`, an index or a manifest, leads to.
fn stage(build: &mut Build<'_>, source: &mut dyn Source, document: Vec<u8>) -> Result<Origin> {
    let manifest = find_manifest(build, source, document)?;
    if manifest.config().size() > MAX_DOCUMENT_SIZE {
        return Err(too_long("configuration"));
    }
    let config = layout::read(&source.blob(manifest.config(), &mut drop)?)?;
    let sizes: Vec<u64> = manifest.layers().iter().map(Descriptor::size).collect();
    let sum = |sizes: &[u64]| sizes.iter().fold(0, |sum: u64, size| sum.saturating_add(*size));
    if sum(&sizes) > build.recipe.max_size {
        return Err(Error::too_large(build.recipe.max_size));
    }
    assemble(build, &config, sizes.len(), &mut |index, progress| {
        // One bar for the whole image.
        let (before, total) = (sum(&sizes[..index]), Some(sum(&sizes)));
        source.blob(&manifest.layers()[index], &mut |step| match step {
            Progress::Downloading { received, .. } => {
                progress(Progress::Downloading { received: before + received, total });
            }
            other => progress(other),
        })
    })
}

fn find_manifest(
    build: &mut Build<'_>,
    source: &mut dyn Source,
    mut document: Vec<u8>,
) -> Result<ImageManifest> {
    for _ in 0..MAX_INDEX_DEPTH {
        if parse::<serde_json::Value>("manifest", &document)?.get("manifests").is_none() {
            return parse("manifest", &document);
        }
        let index: ImageIndex = parse("index", &document)?;
        let wanted = hex(for_platform(build, index.manifests())?.digest())?;
        document = source.manifest(wanted, build.progress)?;
        verify("manifest", &document, wanted)?;
    }
    Err(malformed("index", "it is nested too deeply"))
}

/// Of several for this machine, the one that asks least of the processor.
fn for_platform<'a>(build: &Build<'_>, offered: &'a [Descriptor]) -> Result<&'a Descriptor> {
    let wanted = platform(build);
    let named = |it: &Descriptor| {
        it.platform().as_ref().map(|it| format!("{}/{}", it.os(), it.architecture()))
    };
    let fitting = offered.iter().filter(|it| named(it).is_none_or(|name| name == wanted));
    let variant = |it: &&Descriptor| {
        (it.platform().is_none(), it.platform().as_ref().map(|it| it.variant().clone()))
    };
    fitting.min_by_key(variant).ok_or_else(|| {
        other_platform(&wanted, &Vec::from_iter(offered.iter().filter_map(named).take(16)))
    })
}

/// This machine, in Go's words.
fn platform(build: &Build<'_>) -> String {
    let machine = build.recipe.wanted_machine();
    let architecture = match machine.as_str() {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "i386" | "i486" | "i586" | "i686" => "386",
        "loongarch64" => "loong64",
        arm if arm.starts_with("armv") => "arm",
        same => same,
    };
    format!("{}/{architecture}", Os::Linux)
}

fn other_platform(wanted: &str, offered: &[String]) -> Error {
    let message = format!("the image is for {offered:?}, and not for {wanted}");
    Error::new(ErrorKind::NotReady, message, "use one that is built for this machine")
}

/// Gives the tarball of the layer at this place, counted from the lowest.
type Tarballs<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut(Progress)) -> Result<PathBuf>;

/// Stages an image of `count` layers. Only those that the store lacks are asked for.
fn assemble(
    build: &mut Build<'_>,
    config: &[u8],
    count: usize,
    tarballs: Tarballs<'_>,
) -> Result<Origin> {
    let config: ImageConfiguration = parse("configuration", config)?;
    let (wanted, actual) = (platform(build), format!("{}/{}", config.os(), config.architecture()));
    if actual != wanted {
        return Err(other_platform(&wanted, &[actual]));
    }
    let ids = config.rootfs().diff_ids();
    if ids.len() != count || count > MAX_LAYERS {
        let problem =
            format!("it lists {} layers of {count}; the limit is {MAX_LAYERS}", ids.len());
        return Err(malformed("configuration", &problem));
    }
    let id = |text: &String| match text.parse() {
        Ok(digest) => hex(&digest).map(String::from),
        Err(_) => Err(malformed("configuration", "a layer has no digest")),
    };
    let ids = ids.iter().map(id).collect::<Result<Vec<String>>>()?;
    let owners = layers::stage(build, &ids, tarballs)?;

    let settings = config.config().clone().unwrap_or_default();
    let mut env = settings.env().clone().unwrap_or_default();
    env.retain(|entry| !entry.starts_with('=') && !entry.contains('\0'));
    let working_dir = settings.working_dir().as_ref().map(|dir| Path::new("/").join(dir));
    let container = Container {
        env,
        working_dir: working_dir
            .filter(|it| it.parent().is_some())
            .map(|it| it.display().to_string()),
        user: settings.user().clone().filter(|user| !user.is_empty()),
        layers: ids,
    };
    Ok(Origin { owners, container: Some(container), ..Origin::default() })
}

fn hex(digest: &Digest) -> Result<&str> {
    match digest.algorithm() {
        DigestAlgorithm::Sha256 => Ok(digest.digest()),
        _ => Err(malformed("manifest", "it has a digest other than SHA-256")),
    }
}

fn verify(what: &str, document: &[u8], expected: &str) -> Result<()> {
    if document.len() as u64 > MAX_DOCUMENT_SIZE {
        return Err(too_long(what));
    }
    require_digest(what, &sha256(document), expected)
}

fn require_digest(what: &str, actual: &str, expected: &str) -> Result<()> {
    if actual == expected {
        return Ok(());
    }
    let message = format!("the image's {what} has SHA-256 {actual}, not {expected}");
    Err(Error::new(ErrorKind::Checksum, message, "fetch or save the image again"))
}

fn parse<T: DeserializeOwned>(what: &str, document: &[u8]) -> Result<T> {
    if document.len() as u64 > MAX_DOCUMENT_SIZE {
        return Err(too_long(what));
    }
    // The cause may quote the document.
    let quoted =
        |cause: serde_json::Error| format!("{:.200}", cause.to_string().escape_debug().to_string());
    serde_json::from_slice(document).map_err(|cause| malformed(what, &quoted(cause)))
}

fn too_long(what: &str) -> Error {
    let message =
        format!("the image's {what} is larger than the limit of {MAX_DOCUMENT_SIZE} bytes");
    Error::new(ErrorKind::TooLarge, message, "use another image")
}

fn malformed(what: &str, problem: &str) -> Error {
    let message = format!("the container image's {what} cannot be used: {problem}");
    Error::new(ErrorKind::Archive, message, "use an image in OCI's format or Docker's second")
}
