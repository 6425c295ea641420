//! Checking a request, and making it one whose reply can be read.

use hyper::header::{
    ACCEPT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, HeaderValue, PROXY_AUTHORIZATION,
    SEC_WEBSOCKET_EXTENSIONS, TRANSFER_ENCODING, UPGRADE,
};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Version};
use sbx_policy::egress::Target;
use sbx_proxy::{Denial, Permit};

/// With these, some servers act on another method or path than the one that was matched.
#[rustfmt::skip]
const OVERRIDES: &[&str] = &[
    "x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url",
];

/// `is_named` says whether the TLS hello, if there was one, has named the permit's host.
pub(crate) fn check<B>(
    request: &Request<B>,
    permit: &Permit,
    is_named: bool,
) -> Result<(), Denial> {
    let (method, path, headers) =
        (request.method().as_str(), request.uri().path(), request.headers());
    let deny = |reason: &str, hint| Err(permit.deny(method, path, reason.into(), hint));
    if !is_named || !is_for(request, permit.target()) {
        let hint = "give the host that is dialled as the TLS name and in the Host header";
        return deny("it names another host, or none", hint);
    }
    if request.method() == Method::CONNECT {
        return deny("it asks for a tunnel", "connect to that host itself");
    }
    let mut codings = headers.get_all(TRANSFER_ENCODING).iter();
    if codings.next().is_some_and(|it| !it.as_bytes().eq_ignore_ascii_case(b"chunked"))
        || codings.next().is_some()
    {
        return deny("servers read its Transfer-Encoding in different ways", "send it as chunked");
    }
    // To a CGI program, `_` and `-` are the same.
    let mut names = headers.keys().map(|name| name.as_str().replace('_', "-"));
    if permit.has_request_rules()
        && let Some(name) = names.find(|name| OVERRIDES.contains(&&**name))
    {
        return deny(&format!("its {name} header could make it another"), "leave that header out");
    }
    permit.check(method, path)
}

/// Whether it names a host, and every name in it is the target's.
fn is_for<B>(request: &Request<B>, target: &Target) -> bool {
    let in_uri = request.uri().authority().map(|authority| authority.as_str());
    let in_headers =
        request.headers().get_all(HOST).iter().map(|it| it.to_str().unwrap_or_default());
    let mut names = in_uri.into_iter().chain(in_headers).peekable();
    names.peek().is_some()
        && names.all(|name| Target::parse_or(name, target.port()).is_ok_and(|it| it == *target))
}

/// Gives the client's end of the connection to be, if this opens a WebSocket.
pub(crate) fn prepare<B>(request: &mut Request<B>, is_scrubbed: bool) -> Option<OnUpgrade> {
    let is_http1 = request.version() < Version::HTTP_2;
    if is_http1 && let Some(path) = request.uri().path_and_query().cloned() {
        *request.uri_mut() = path.into();
    }
    let headers = request.headers_mut();
    let is_websocket = is_http1
        && headers
            .get_all(UPGRADE)
            .iter()
            .map(|to| to.as_bytes().to_ascii_lowercase())
            .eq([b"websocket"]);
    // hyper answers `Expect` itself.
    headers.remove(EXPECT);
    headers.remove(PROXY_AUTHORIZATION);
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    if !is_websocket {
        headers.remove(UPGRADE);
    }
    if is_scrubbed {
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove("grpc-accept-encoding");
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    }
    is_websocket.then(|| hyper::upgrade::on(request))
}
