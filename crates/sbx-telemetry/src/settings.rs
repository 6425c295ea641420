//! The standard variables that say whether and where traces go.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::Protocol;
use opentelemetry_sdk::Resource;
use sbx_policy::{Error, ErrorKind};
use ureq::http::Uri;

/// The longest that a collector may hold sbx up.
const LONGEST_WAIT: Duration = Duration::from_millis(700);

/// An empty variable is unset.
pub(crate) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}

#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) url: Uri,
    pub(crate) protocol: Protocol,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) timeout: Duration,
    pub(crate) resource: Resource,
}

impl Settings {
    /// `None` unless export is asked for.
    pub(crate) fn read() -> Result<Option<Self>, Error> {
        let is_named = variable("OTEL_TRACES_EXPORTER")
            .map(|names| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")));
        let url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| {
            let default = || is_named.map(|_| "http://localhost:4318".to_owned());
            let base = variable("OTEL_EXPORTER_OTLP_ENDPOINT").or_else(default)?;
            Some(format!("{}/v1/traces", base.trim_end_matches('/')))
        });
        let is_disabled =
            || variable("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
        let Some(url) = url.filter(|_| is_named != Some(false) && !is_disabled()) else {
            return Ok(None);
        };
        let option = |name: &str| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let protocol = match option("PROTOCOL").map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                let message = format!("sbx does not speak the OTLP protocol {other:?}");
                let hint = "use http/protobuf or http/json, usually on port 4318";
                return Err(Error::new(ErrorKind::Invalid, message, hint));
            }
        };
        let is_usable = |url: &Uri| match url.scheme_str() {
            Some("https") => cfg!(feature = "tls"),
            scheme => scheme == Some("http"),
        };
        // The URL is not repeated: it may hold a password.
        let url = url.parse().ok().filter(is_usable).ok_or_else(|| {
            let message = "the OTLP endpoint is not a URL that this sbx can reach";
            Error::new(ErrorKind::Invalid, message, "write one such as http://localhost:4318")
        })?;
        let millis = option("TIMEOUT").and_then(|text| text.parse().ok()).filter(|ms| *ms > 0);
        let timeout = millis.map_or(LONGEST_WAIT, Duration::from_millis).min(LONGEST_WAIT);
        // The exporter reads these too, but lets an empty variable hide the other.
        let headers = pairs(option("HEADERS"));
        Ok(Some(Self { url, protocol, headers, timeout, resource: resource() }))
    }
}

/// `name=value,name=value`. The SDK's own detector does not decode `%20`.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
    };
    let items = list.iter().flat_map(|list| list.split(','));
    items.filter_map(|item| item.split_once('=')).map(|(k, v)| (decode(k), decode(v))).collect()
}

fn resource() -> Resource {
    let attributes = pairs(variable("OTEL_RESOURCE_ATTRIBUTES")).into_iter();
    let service = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder_empty()
        .with_service_name("sbx")
        .with_attributes(attributes.map(|(key, value)| KeyValue::new(key, value)))
        .with_attributes(service)
        .build()
}
