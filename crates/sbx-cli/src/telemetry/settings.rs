//! The standard variables: where traces go, and which trace this process is part of.

use std::time::Duration;

use sbx_exec::{Error, ErrorKind};
use ureq::http::Uri;

/// The longest that a collector may hold sbx up.
const PATIENCE: Duration = Duration::from_millis(700);

/// Looks up a variable; an empty one is unset.
pub(super) type Variable<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) struct Settings {
    pub(super) url: Uri,
    pub(super) is_json: bool,
    pub(super) headers: Vec<(String, String)>,
    pub(super) timeout: Duration,
    pub(super) resource: Vec<(String, String)>,
}

impl Settings {
    /// `None` unless export is asked for.
    pub(super) fn read(variable: Variable<'_>) -> Result<Option<Self>, Error> {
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
        let is_json = match option("PROTOCOL").map(|name| name.to_ascii_lowercase()).as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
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

        let mut resource = pairs(variable("OTEL_RESOURCE_ATTRIBUTES"));
        let listed = resource.extract_if(.., |(key, _)| key == "service.name").last();
        let service = variable("OTEL_SERVICE_NAME").or(listed.map(|(_, name)| name));
        resource.push(("service.name".into(), service.unwrap_or_else(|| "sbx".into())));
        Ok(Some(Self {
            url,
            is_json,
            headers: pairs(option("HEADERS")),
            timeout: millis.map_or(PATIENCE, Duration::from_millis).min(PATIENCE),
            resource,
        }))
    }
}

/// Reads `key=value,key=value`, with percent-encoded values.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let decode = |text: &str| {
        percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned()
    };
    let items = list.iter().flat_map(|list| list.split(','));
    items.filter_map(|item| item.split_once('=')).map(|(k, v)| (decode(k), decode(v))).collect()
}

/// The caller's span, as W3C Trace Context gives it.
pub(super) struct Parent {
    pub(super) trace: u128,
    pub(super) span: u64,
    pub(super) is_sampled: bool,
    pub(super) state: Option<String>,
}

impl Parent {
    /// A malformed `TRACEPARENT` counts as none, as the standard asks.
    pub(super) fn read(variable: Variable<'_>) -> Option<Self> {
        let text = variable("TRACEPARENT")?;
        let mut parts = text.split('-');
        let mut number = |digits| {
            let is_hex = |part: &&str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
            u128::from_str_radix(
                parts.next().filter(|part| part.len() == digits).filter(is_hex)?,
                16,
            )
            .ok()
        };
        let (version, trace, span, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        let is_whole = version != 0xff && (version > 0 || parts.next().is_none());
        (is_whole && trace != 0 && span != 0).then(|| Self {
            trace,
            span: span as u64,
            is_sampled: flags & 1 == 1,
            state: variable("TRACESTATE"),
        })
    }
}
