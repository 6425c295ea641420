//! Posting one request to the collector, without waiting long for it.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Instant;

use sbx_exec::{Error, ErrorKind};
use sbx_policy::egress::Host;

use super::settings::Settings;
use super::wire::Wire;

/// A request on its way. It has a thread, since a name lookup cannot be cut short.
pub(super) struct Delivery(Receiver<Result<(), ureq::Error>>);

impl Delivery {
    pub(super) fn start(settings: &'static Settings, request: Wire) -> Self {
        let (sender, receiver) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || sender.send(post(settings, &request)));
        Self(receiver)
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.0.try_recv(), Err(TryRecvError::Empty))
    }

    pub(super) fn wait(self, deadline: Instant) -> Result<(), Error> {
        let cause = match self.0.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(ureq::Error::StatusCode(status))) => format!("it answered {status}"),
            Ok(Err(ureq::Error::Timeout(_))) | Err(_) => "it did not answer in time".into(),
            Ok(Err(ureq::Error::Io(cause))) => cause.kind().to_string(),
            Ok(Err(cause)) => cause.to_string(),
        };
        Err(Error::new(
            ErrorKind::Setup,
            format!("the collector did not take the trace: {cause}"),
            "check the OTEL_EXPORTER_OTLP_* variables, or set OTEL_SDK_DISABLED=true",
        ))
    }
}

fn post(settings: &Settings, request: &Wire) -> Result<(), ureq::Error> {
    let mut config = ureq::Agent::config_builder()
        .user_agent(concat!("sbx/", env!("CARGO_PKG_VERSION")))
        .max_redirects(0)
        .timeout_global(Some(settings.timeout));
    let host = settings.url.host().and_then(|host| host.parse::<Host>().ok());
    if host.is_some_and(|host| host.is_localhost()) {
        config = config.proxy(None);
    }
    #[cfg(feature = "tls")]
    if settings.url.scheme_str() == Some("https") {
        config = config.tls_config(system_tls());
    }
    let (kind, body) = match settings.is_json {
        true => ("application/json", request.json().to_string().into_bytes()),
        false => ("application/x-protobuf", request.protobuf()),
    };
    let post = config.build().new_agent().post(&settings.url).content_type(kind);
    let post = settings.headers.iter().fold(post, |post, (name, value)| post.header(name, value));
    match post.send(&body)?.status() {
        status if status.is_success() => Ok(()),
        status => Err(ureq::Error::StatusCode(status.as_u16())),
    }
}

#[cfg(feature = "tls")]
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn system_tls() -> ureq::tls::TlsConfig {
    let found = rustls_native_certs::load_native_certs().certs;
    let roots = found.iter().map(|der| ureq::tls::Certificate::from_der(der).to_owned());
    ureq::tls::TlsConfig::builder()
        .root_certs(roots.into())
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
        .build()
}
