//! Posting spans to the collector, without waiting long for it.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{RetryPolicy, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use sbx_policy::egress::Host;
use sbx_policy::{Error, ErrorKind};

use crate::settings::Settings;

const TOO_SLOW: &str = "it did not answer in time";

/// A request on its way. It has a thread, since a name lookup cannot be cut short.
#[derive(Debug)]
pub(crate) struct Delivery(Receiver<Result<(), Error>>);

impl Delivery {
    pub(crate) fn start(settings: Settings, spans: Vec<SpanData>) -> Self {
        let (sender, receiver) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || sender.send(export(&settings, spans)));
        Self(receiver)
    }

    /// `None` while it is on its way. The result is given once.
    pub(crate) fn take_result(&self) -> Option<Result<(), Error>> {
        match self.0.try_recv() {
            Err(TryRecvError::Empty) => None,
            ended => Some(ended.unwrap_or_else(|cause| Err(not_taken(cause)))),
        }
    }

    pub(crate) fn wait(self, deadline: Instant) -> Result<(), Error> {
        let left = deadline.saturating_duration_since(Instant::now());
        self.0.recv_timeout(left).unwrap_or_else(|_| Err(not_taken(TOO_SLOW)))
    }
}

fn not_taken(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Setup,
        format!("the collector did not take the trace: {cause}"),
        "check the OTEL_EXPORTER_OTLP_* variables, or set OTEL_SDK_DISABLED=true",
    )
}

fn export(settings: &Settings, spans: Vec<SpanData>) -> Result<(), Error> {
    let client = Arc::new(Client { agent: agent(settings), failure: OnceLock::new() });
    let user_agent = ("User-Agent".into(), concat!("sbx/", env!("CARGO_PKG_VERSION")).into());
    let mut exporter = opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_endpoint(settings.url.to_string())
        .with_protocol(settings.protocol)
        .with_headers([user_agent].into_iter().chain(settings.headers.clone()).collect())
        .with_retry_policy(RetryPolicy::disabled())
        .with_shared_http_client(client.clone())
        .build()
        .map_err(not_taken)?;
    exporter.set_resource(&settings.resource);
    futures_executor::block_on(exporter.export(spans)).map_err(|cause| match client.failure.get() {
        Some(ureq::Error::StatusCode(status)) => not_taken(format!("it answered {status}")),
        Some(ureq::Error::Timeout(_)) => not_taken(TOO_SLOW),
        Some(ureq::Error::Io(cause)) => not_taken(cause.kind()),
        Some(cause) => not_taken(cause),
        None => not_taken(cause),
    })
}

#[derive(Debug)]
struct Client {
    agent: ureq::Agent,
    /// Kept here, because the exporter reports each as "network error".
    failure: OnceLock<ureq::Error>,
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let failure = match self.agent.run(request.map(Vec::from)) {
            Ok(response) if response.status().is_success() => return Ok(Response::default()),
            Ok(response) => ureq::Error::StatusCode(response.status().as_u16()),
            Err(cause) => cause,
        };
        Err(self.failure.get_or_init(|| failure).to_string().into())
    }
}

fn agent(settings: &Settings) -> ureq::Agent {
    let mut config =
        ureq::Agent::config_builder().max_redirects(0).timeout_global(Some(settings.timeout));
    let host = settings.url.host().and_then(|host| host.parse::<Host>().ok());
    if host.is_some_and(|host| host.is_localhost()) {
        config = config.proxy(None);
    }
    #[cfg(feature = "tls")]
    if settings.url.scheme_str() == Some("https") {
        config = config.tls_config(system_tls());
    }
    config.build().new_agent()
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
