//! Requests to a mirror or registry: proxies, certificates, timeouts, retries and checksums.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use ureq::http::header::WWW_AUTHENTICATE;
use ureq::http::{HeaderMap, Uri};
use ureq::{Agent, Body, Proxy, ProxyProtocol, ResponseExt};

use crate::error::{Context, Error, ErrorKind, Result};
use crate::manifest::file_sha256;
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

/// A request that did not deliver.
#[cfg_attr(not(feature = "oci"), expect(dead_code))]
pub(crate) struct Failure {
    pub(crate) error: Error,
    may_pass: bool,
    /// What the server answered.
    pub(crate) status: Option<u16>,
    /// How it asks to be logged in to.
    pub(crate) challenges: Vec<String>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, may_pass: false, status: None, challenges: Vec::new() }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(crate) type Fetched<T> = std::result::Result<T, Failure>;

#[derive(Clone)]
pub(crate) struct Client {
    agent: Agent,
    pub(crate) retries: u32,
    max_size: u64,
    /// No redirect is sent `Authorization`.
    pub(crate) headers: HeaderMap,
    pub(crate) query: Vec<(&'static str, String)>,
    /// Makes each request a POST of these fields.
    pub(crate) form: Vec<(&'static str, String)>,
}

impl Client {
    /// No proxy is used for the host `direct`.
    pub(crate) fn new(mirror: &str, recipe: &Recipe, direct: Option<&str>) -> Result<Self> {
        let is_https = check_mirror(mirror)?;
        let timeout = Some(recipe.timeout.min(LONGEST_TIMEOUT));
        let config = Agent::config_builder()
            .user_agent(concat!("sbx/", env!("CARGO_PKG_VERSION")))
            .https_only(is_https)
            .proxy(proxy(
                &recipe.proxies,
                if is_https { "https_proxy" } else { "http_proxy" },
                direct,
            )?)
            .http_status_as_error(false)
            .max_idle_connections(0)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout);
        #[cfg(feature = "tls")]
        let config = config.tls_config(system_tls());
        let agent = config.build().new_agent();
        Ok(Self {
            agent,
            retries: recipe.retries,
            max_size: recipe.max_size,
            headers: HeaderMap::new(),
            query: Vec::new(),
            form: Vec::new(),
        })
    }

    pub(crate) fn text(&self, url: &str, progress: &mut dyn FnMut(Progress)) -> Result<String> {
        let bytes = self.bytes(url, MAX_INDEX_SIZE, progress)?;
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
    }

    /// No more than the first `most` bytes.
    pub(crate) fn bytes(
        &self,
        url: &str,
        most: u64,
        progress: &mut dyn FnMut(Progress),
    ) -> Fetched<Vec<u8>> {
        self.get(url, progress, |body, _| {
            let mut bytes = Vec::new();
            let mut reader = body.into_reader().take(most);
            reader.read_to_end(&mut bytes).map_err(|error| failure(url, error.into()))?;
            Ok(bytes)
        })
    }

    /// Leaves the verified download at `path`; one that is there already is checked and kept.
    pub(crate) fn fetch(
        &self,
        download: &Download,
        path: &Path,
        progress: &mut dyn FnMut(Progress),
    ) -> Fetched<()> {
        if file_sha256(path).is_ok_and(|sha256| sha256 == download.sha256) {
            return Ok(());
        }
        if download.size.is_some_and(|size| size > self.max_size) {
            return Err(Error::too_large(self.max_size).into());
        }
        self.get(&download.url, progress, |body, progress| {
            self.save(body, download, path, progress)
        })?;
        let sha256 = file_sha256(path).cannot("read", path)?;
        if sha256 != download.sha256 {
            let expected = &download.sha256;
            return Err(mismatch(download, &format!("has SHA-256 {sha256}, not {expected}")).into());
        }
        Ok(())
    }

    fn save(
        &self,
        body: Body,
        download: &Download,
        path: &Path,
        progress: &mut dyn FnMut(Progress),
    ) -> Fetched<()> {
        let total = download.size.or(body.content_length());
        let mut file = File::create(path).cannot("create", path)?;
        let mut reader = body.into_reader();
        let mut buffer = vec![0; 64 << 10];
        let mut received = 0;
        loop {
            progress(Progress::Downloading { received, total });
            let count = reader.read(&mut buffer).map_err(|e| failure(&download.url, e.into()))?;
            received += count as u64;
            if let Some(size) = download.size.filter(|&size| received > size) {
                let problem = format!("is larger than the {size} bytes that the index states");
                return Err(mismatch(download, &problem).into());
            }
            if received > self.max_size {
                return Err(Error::too_large(self.max_size).into());
            }
            match total {
                _ if count > 0 => {}
                Some(total) if received < total => {
                    let cause = format!("it was cut short at {received} of {total} bytes");
                    return Err(failure(&download.url, io::Error::other(cause).into()));
                }
                _ => return Ok(()),
            }
            file.write_all(&buffer[..count]).cannot("write", path)?;
        }
    }

    fn get<T>(
        &self,
        url: &str,
        progress: &mut dyn FnMut(Progress),
        mut read: impl FnMut(Body, &mut dyn FnMut(Progress)) -> Fetched<T>,
    ) -> Fetched<T> {
        let mut retries = 0;
        loop {
            match self.send(url).and_then(|body| read(body, progress)) {
                Err(failure) if failure.may_pass && retries < self.retries => {
                    progress(Progress::Retrying);
                    std::thread::sleep(FIRST_PAUSE * (1 << retries.min(5)));
                    retries += 1;
                }
                ended => return ended,
            }
        }
    }

    fn send(&self, url: &str) -> Fetched<Body> {
        let response = if self.form.is_empty() {
            let get = self.agent.get(url).query_pairs(self.query.clone());
            self.headers.iter().fold(get, |get, (name, value)| get.header(name, value)).call()
        } else {
            self.agent.post(url).send_form(self.form.clone())
        };
        let response = response.map_err(|error| failure(url, error))?;
        let status = response.status().as_u16();
        if status < 400 {
            return Ok(response.into_body());
        }
        // Whoever a redirect leads to must not get the password by asking for it.
        let is_own =
            url.parse::<Uri>().is_ok_and(|it| it.authority() == response.get_uri().authority());
        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter().filter(|_| is_own);
        let challenges = challenges.filter_map(|it| it.to_str().ok()).map(String::from).collect();
        Err(Failure {
            status: Some(status),
            challenges,
            ..failure(url, ureq::Error::StatusCode(status))
        })
    }
}

fn mismatch(download: &Download, problem: &str) -> Error {
    let hint = "the server may be updating: try again later, or use another source";
    Error::new(ErrorKind::Checksum, format!("{} {problem}", download.url), hint)
}

fn failure(url: &str, error: ureq::Error) -> Failure {
    const NETWORK: &str = "check the network and the proxy variables, or use another source";
    let (cause, hint, may_pass) = match &error {
        ureq::Error::StatusCode(status) => (
            format!("the server answered {status}"),
            "check the URL and the version, or use another source",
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
    Failure { may_pass, ..error.into() }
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
fn proxy(proxies: &Proxies, variable: &str, direct: Option<&str>) -> Result<Option<Proxy>> {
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
    for host in exempt.chain(direct).filter(|host| !host.is_empty()) {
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
