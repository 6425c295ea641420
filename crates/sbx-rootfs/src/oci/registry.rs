//! Pulling from a registry.

use std::fs;
use std::net::IpAddr;
use std::path::PathBuf;

use oci_spec::distribution::Reference;
use oci_spec::image::Descriptor;
use ureq::http::HeaderValue;
use ureq::http::header::{ACCEPT, AUTHORIZATION};

use super::{MAX_DOCUMENT_SIZE, Source, hex, login, verify};
use crate::error::{Error, ErrorKind, Result};
use crate::http::{Client, Download, Failure, Fetched};
use crate::manifest::sha256;
use crate::progress::Progress;
use crate::recipe::{self, Recipe};
use crate::stage::{Build, Origin};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

struct Registry<'a> {
    client: Client,
    recipe: &'a Recipe,
    reference: Reference,
    /// The repository's.
    url: String,
    /// Holds the latest blob.
    file: PathBuf,
}

impl Recipe {
    /// The registry that it is pulled from, such as `docker.io` or `localhost:5000`.
    pub fn registry(&self) -> Option<String> {
        let recipe::Source::Registry(reference) = &self.source else { return None };
        Some(reference.parse::<Reference>().ok()?.registry().to_owned())
    }
}

pub(crate) fn pull(build: &mut Build<'_>, text: &str) -> Result<Origin> {
    let reference: Reference = text.parse().map_err(|cause| {
        let message = format!("{text:?} is not a reference to an image: {cause}");
        Error::new(
            ErrorKind::Invalid,
            message,
            "write [REGISTRY/]NAME[:TAG], with the name in lower case",
        )
    })?;
    (build.progress)(Progress::Resolving);
    let (mut client, origin) = connect(&reference, build.recipe)?;
    client.headers.insert(ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
    let mut registry = Registry {
        client,
        recipe: build.recipe,
        url: format!("{origin}/v2/{}", reference.repository()),
        reference: reference.clone(),
        file: build.stage.with_extension("blob"),
    };
    let name = reference.digest().or(reference.tag()).unwrap_or_default();
    let document = registry.document(name, build.progress)?;
    if let Some(digest) = reference.digest() {
        verify("manifest", &document, digest.trim_start_matches("sha256:"))?;
    }
    let sha256 = Some(sha256(&document));
    let origin = super::stage(build, &mut registry, document)?;
    let _ = fs::remove_file(&registry.file);
    Ok(Origin { source: reference.whole(), sha256, ..origin })
}

/// As with Docker, only a registry on this machine may do without TLS.
fn connect(reference: &Reference, recipe: &Recipe) -> Result<(Client, String)> {
    let authority = match reference.registry() {
        "docker.io" => "registry-1.docker.io",
        other => other,
    };
    let host = authority.split(':').next().unwrap_or_default();
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let open = |scheme: &str| {
        let origin = format!("{scheme}://{authority}");
        Client::new(&origin, recipe, is_local.then_some(host)).map(|client| (client, origin))
    };
    if is_local {
        let (client, origin) = open("http")?;
        let mut probe = client.clone();
        probe.retries = 0;
        // A server of HTTPS hangs up, or answers 400.
        let answer = probe.bytes(&format!("{origin}/v2/"), 0, &mut drop);
        if !matches!(answer, Err(Failure { status: None | Some(400), .. })) {
            return Ok((client, origin));
        }
    }
    open("https")
}

impl Registry<'_> {
    fn document(&mut self, name: &str, progress: &mut dyn FnMut(Progress)) -> Result<Vec<u8>> {
        let url = format!("{}/manifests/{name}", self.url);
        self.logged_in(|client| client.bytes(&url, MAX_DOCUMENT_SIZE + 1, progress))
    }

    /// Logs in whenever it is asked to, since a token may run out between two layers.
    fn logged_in<T>(&mut self, mut request: impl FnMut(&Client) -> Fetched<T>) -> Result<T> {
        let answer = request(&self.client).or_else(|failure| {
            let (login, repository) = (self.recipe.login.as_ref(), self.reference.repository());
            let answer = login::answer(&self.client, &failure.challenges, login, repository)?;
            self.client.headers.insert(AUTHORIZATION, answer.ok_or(failure)?);
            request(&self.client)
        });
        answer.map_err(|failure| self.explain(failure))
    }

    fn explain(&self, Failure { error, status, .. }: Failure) -> Error {
        let (image, registry) = (self.reference.whole(), self.reference.registry());
        match status {
            Some(status @ (401 | 403)) => {
                let who =
                    if self.recipe.login.is_some() { "your login" } else { "anonymous users" };
                let message = format!("{registry} refuses {image} to {who} ({status})");
                let hint = format!("check the name, or log in with `docker login {registry}`");
                Error::new(ErrorKind::Download, message, &hint)
            }
            Some(404) => {
                Error::new(ErrorKind::NotFound, error.message(), "check the name and the tag")
            }
            Some(429) => Error::new(error.kind(), error.message(), "log in, or try again later"),
            _ => error,
        }
    }
}

impl Source for Registry<'_> {
    fn manifest(&mut self, sha256: &str, progress: &mut dyn FnMut(Progress)) -> Result<Vec<u8>> {
        self.document(&format!("sha256:{sha256}"), progress)
    }

    fn blob(&mut self, blob: &Descriptor, progress: &mut dyn FnMut(Progress)) -> Result<PathBuf> {
        let download = Download {
            url: format!("{}/blobs/{}", self.url, blob.digest()),
            sha256: hex(blob.digest())?.to_owned(),
            size: Some(blob.size()),
        };
        let file = self.file.clone();
        let _ = fs::remove_file(&file);
        self.logged_in(|client| client.fetch(&download, &file, progress)).map(|()| file)
    }
}
