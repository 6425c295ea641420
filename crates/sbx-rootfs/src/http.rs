//! Requests to a mirror: proxies, certificates, timeouts, retries and checksums.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use sha2::{Digest, Sha256};
use ureq::http::Uri;
use ureq::{Agent, Body, Proxy, ProxyProtocol};

use crate::error::{Context, Error, ErrorKind, Result};
use crate::progress::Progress;
use crate::recipe::{Proxies, Recipe};

const MAX_INDEX_SIZE: u64 = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// A file on the mirror and what its index says of it.
pub(crate) struct Download {
    pub(crate) url: String,
    pub(crate) sha256: String,
    pub(crate) size: Option<u64>,
}

enum Failure {
    MayPass(Error),
    Final(Error),
}

pub(crate) struct Client {
    agent: Agent,
    retries: u32,
    max_size: u64,
}

impl Client {
    pub(crate) fn new(mirror: &str, recipe: &Recipe) -> Result<Self> {
        let is_https = check_mirror(mirror)?;
        let timeout = Some(recipe.timeout.min(LONGEST_TIMEOUT));
        let config = Agent::config_builder()
            .user_agent(concat!("sbx/", env!("CARGO_PKG_VERSION")))
            .https_only(is_https)
            .proxy(proxy(&recipe.proxies, if is_https { "https_proxy" } else { "http_proxy" })?)
            .max_idle_connections(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout);
        #[cfg(feature = "tls")]
        let config = config.tls_config(system_tls());
        let agent = config.build().new_agent();
        Ok(Self { agent, retries: recipe.retries, max_size: recipe.max_size })
    }

    pub(crate) fn text(&self, url: &str, progress: &mut dyn FnMut(Progress)) -> Result<String> {
        self.get(url, progress, |body, _| {
            let mut bytes = Vec::new();
            let mut reader = body.into_reader().take(MAX_INDEX_SIZE);
            reader.read_to_end(&mut bytes).map_err(|error| failure(url, error.into()))?;
            Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
        })
    }

    /// Leaves the verified download at `path`; one that is there already is checked and kept.
    pub(crate) fn fetch(
        &self,
        download: &Download,
        path: &Path,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<()> {
        if file_sha256(path).is_ok_and(|sha256| sha256 == download.sha256) {
            return Ok(());
        }
        if download.size.is_some_and(|size| size > self.max_size) {
            return Err(Error::too_large(self.max_size));
        }
        self.get(&download.url, progress, |body, progress| {
            self.save(body, download, path, progress)
        })?;
        let sha256 = file_sha256(path).cannot("read", path)?;
        if sha256 != download.sha256 {
            let expected = &download.sha256;
            return Err(mismatch(download, &format!("has SHA-256 {sha256}, not {expected}")));
        }
        Ok(())
    }

    fn save(
        &self,
        body: Body,
        download: &Download,
        path: &Path,
        progress: &mut dyn FnMut(Progress),
    ) -> std::result::Result<(), Failure> {
        let total = download.size.or(body.content_length());
        let mut file = File::create(path).cannot("create", path).map_err(Failure::Final)?;
        let mut reader = body.into_reader();
        let mut buffer = vec![0; 64 << 10];
        let mut received = 0;
        loop {
            progress(Progress::Downloading { received, total });
            let count = reader.read(&mut buffer).map_err(|e| failure(&download.url, e.into()))?;
            received += count as u64;
            if let Some(size) = download.size.filter(|&size| received > size) {
                let problem = format!("is larger than the {size} bytes that the index states");
                return Err(Failure::Final(mismatch(download, &problem)));
            }
            if received > self.max_size {
                return Err(Failure::Final(Error::too_large(self.max_size)));
            }
            match total {
                _ if count > 0 => {}
                Some(total) if received < total => {
                    let cause = format!("it was cut short at {received} of {total} bytes");
                    return Err(failure(&download.url, io::Error::other(cause).into()));
                }
                _ => return Ok(()),
            }
            file.write_all(&buffer[..count]).cannot("write", path).map_err(Failure::Final)?;
        }
    }

    fn get<T>(
        &self,
        url: &str,
        progress: &mut dyn FnMut(Progress),
        mut read: impl FnMut(Body, &mut dyn FnMut(Progress)) -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let mut retries = 0;
        loop {
            let response = self.agent.get(url).call().map_err(|error| failure(url, error));
            match response.and_then(|response| read(response.into_body(), progress)) {
                Ok(value) => return Ok(value),
                Err(Failure::MayPass(_)) if retries < self.retries => {
                    progress(Progress::Retrying);
                    std::thread::sleep(FIRST_PAUSE * (1 << retries.min(5)));
                    retries += 1;
                }
                Err(Failure::MayPass(error) | Failure::Final(error)) => return Err(error),
            }
        }
    }
}

fn file_sha256(path: &Path) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

fn mismatch(download: &Download, problem: &str) -> Error {
    let hint = "the mirror may be updating: try again later, or use another";
    Error::new(ErrorKind::Checksum, format!("{} {problem}", download.url), hint)
}

fn failure(url: &str, error: ureq::Error) -> Failure {
    const NETWORK: &str = "check the network and the proxy variables, or use another mirror";
    let (cause, hint, may_pass) = match &error {
        ureq::Error::StatusCode(status) => (
            format!("the server answered {status}"),
            "check the mirror's URL and the version, or use another mirror",
            matches!(status, 408 | 429 | 500..),
        ),
        ureq::Error::Timeout(_) => ("it timed out".to_owned(), NETWORK, true),
        ureq::Error::Io(io) if io.kind() == io::ErrorKind::UnexpectedEof => {
            ("it was cut short".to_owned(), NETWORK, true)
        }
        #[cfg(feature = "tls")]
        other if is_bad_certificate(other) => (
            other.to_string(),
            "add the issuer to the system's certificates, or name it in SSL_CERT_FILE",
            false,
        ),
        ureq::Error::Io(io) => (io.to_string().to_lowercase(), NETWORK, true),
        other => (other.to_string(), NETWORK, true),
    };
    let error = Error::new(ErrorKind::Download, format!("cannot download {url}: {cause}"), hint);
    if may_pass { Failure::MayPass(error) } else { Failure::Final(error) }
}

#[cfg(feature = "tls")]
fn is_bad_certificate(error: &ureq::Error) -> bool {
    let tls = match error {
        ureq::Error::Rustls(tls) => Some(tls),
        ureq::Error::Io(io) => io.get_ref().and_then(|inner| inner.downcast_ref()),
        _ => None,
    };
    matches!(tls, Some(rustls::Error::InvalidCertificate(_)))
}

/// Whether the mirror uses HTTPS, if it is usable at all.
fn check_mirror(mirror: &str) -> Result<bool> {
    let invalid = |message: String, hint| Err(Error::new(ErrorKind::Invalid, message, hint));
    let uri = mirror.parse::<Uri>().unwrap_or_default();
    if uri.authority().map_or(mirror, |authority| authority.as_str()).contains('@') {
        return invalid(
            "the mirror's URL holds credentials, which every user of the image could read".into(),
            "use a mirror that needs none, or build from a tarball",
        );
    }
    match uri.scheme_str() {
        Some("https") if !cfg!(feature = "tls") => invalid(
            format!("cannot reach {mirror}: this build has no TLS"),
            "build with the feature tls, or make the image from a tarball",
        ),
        Some(scheme @ ("http" | "https")) => Ok(scheme == "https"),
        _ => invalid(format!("{mirror:?} is not a mirror's URL"), "write https://HOST/alpine"),
    }
}

/// ureq's own reading of the variables would ignore the scheme, and go direct on a bad value.
fn proxy(proxies: &Proxies, variable: &str) -> Result<Option<Proxy>> {
    let Some(url) = proxies.for_scheme(variable) else { return Ok(None) };
    let unusable = || {
        let message = format!("{variable} (or all_proxy) does not name an HTTP proxy");
        Error::new(ErrorKind::Invalid, message, "set it to http://HOST:PORT, or unset it")
    };
    let parsed = Proxy::new(url).map_err(|_| unusable())?;
    if !matches!(parsed.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) {
        return Err(unusable());
    }
    let mut proxy = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
    if let Some(username) = parsed.username() {
        proxy = proxy.username(username);
    }
    if let Some(password) = parsed.password() {
        proxy = proxy.password(password);
    }
    let exempt = proxies.get("no_proxy").unwrap_or_default().split(',').map(str::trim);
    for host in exempt.filter(|host| !host.is_empty()) {
        // By custom a name also covers its subdomains.
        let host = host.trim_start_matches('.');
        proxy = proxy.no_proxy(host).no_proxy(&format!(".{host}"));
    }
    proxy.build().map(Some).map_err(|_| unusable())
}

#[cfg(feature = "tls")]
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn system_tls() -> ureq::tls::TlsConfig {
    use ureq::tls::{Certificate, RootCerts, TlsConfig};
    let system = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = system.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build()
}
