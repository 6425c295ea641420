//! The heads of HTTP/1 messages, and the rewriting of a request for its next hop.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use httparse::{EMPTY_HEADER, Status};
use sbx_policy::egress::{Port, Target};

use super::body::Body;
use super::{ParseError, Parsed, require, text};

const MAX_HEADERS: usize = 128;
/// Headers that are meant for this hop, or that `rewrite` writes itself.
const NOT_PASSED_ON: [&str; 6] =
    ["host", "connection", "keep-alive", "proxy-authorization", "proxy-connection", "upgrade"];

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Request {
    method: String,
    /// From a CONNECT or an absolute URL.
    pub(crate) target: Option<Target>,
    /// Starts with `/`.
    path: String,
    minor_version: u8,
    headers: Vec<(String, Vec<u8>)>,
    pub(crate) body: Body,
}

fn length(status: httparse::Result<usize>) -> Result<usize, ParseError> {
    match status {
        Ok(Status::Complete(length)) => Ok(length),
        Ok(Status::Partial) => Err(ParseError::Incomplete),
        Err(_) => Err(ParseError::Malformed),
    }
}

pub(crate) fn response_status(stream: &[u8]) -> Parsed<u16> {
    let mut headers = vec![EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut headers);
    let length = length(head.parse(stream))?;
    Ok((head.code.ok_or(ParseError::Malformed)?, length))
}

pub(crate) fn request(stream: &[u8]) -> Parsed<Request> {
    let mut headers = vec![EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut headers);
    let length = length(head.parse(stream))?;
    let (Some(method), Some(uri), Some(minor_version)) = (head.method, head.path, head.version)
    else {
        return Err(ParseError::Malformed);
    };
    let (target, path) = match method {
        "CONNECT" => (Target::parse_or(uri, Port::HTTPS).ok(), "/".to_owned()),
        _ => split_uri(uri)?,
    };
    let headers = head.headers.iter().map(|h| (h.name.to_owned(), h.value.to_vec())).collect();
    let method = method.to_owned();
    let mut request =
        Request { method, target, path, minor_version, headers, body: Body::Fixed(0) };
    request.body = request.framing()?;
    Ok((request, length))
}

fn split_uri(uri: &str) -> Result<(Option<Target>, String), ParseError> {
    if uri.starts_with('/') {
        return Ok((None, uri.to_owned()));
    }
    let (scheme, rest) = uri.split_once("://").ok_or(ParseError::Malformed)?;
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    let target = Target::parse_or(authority, Port::HTTP).ok();
    let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
    Ok((target.filter(|_| scheme.eq_ignore_ascii_case("http")), path))
}

fn authority(target: &Target) -> String {
    if target.port() == Port::HTTP { target.host().to_string() } else { target.to_string() }
}

impl Request {
    fn values(&self, wanted: &str) -> Vec<&[u8]> {
        let matching = self.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(wanted));
        matching.map(|(_, value)| value.as_slice()).collect()
    }

    /// Refuses every framing that two servers could read differently.
    fn framing(&self) -> Result<Body, ParseError> {
        match (&self.values("transfer-encoding")[..], &self.values("content-length")[..]) {
            ([], []) => Ok(Body::Fixed(0)),
            ([], [length]) => {
                require(length.iter().all(u8::is_ascii_digit))?;
                text(length).map(Body::Fixed).ok_or(ParseError::Malformed)
            }
            ([coding], [])
                if coding.eq_ignore_ascii_case(b"chunked") && self.minor_version == 1 =>
            {
                Ok(Body::ChunkStart)
            }
            _ => Err(ParseError::Malformed),
        }
    }

    pub(crate) fn is_connect(&self) -> bool {
        self.method == "CONNECT"
    }

    /// Whether the connection goes on in another protocol after this request.
    #[cfg(target_os = "linux")]
    pub(crate) fn needs_tunnel(&self) -> bool {
        self.is_connect()
            || self.values("upgrade").iter().any(|to| !to.eq_ignore_ascii_case(b"h2c"))
    }

    /// The `USER:PASSWORD` offered to the proxy.
    pub(crate) fn login(&self) -> Option<Vec<u8>> {
        let (scheme, encoded) = self.values("proxy-authorization").first()?.split_at_checked(6)?;
        STANDARD
            .decode(encoded.trim_ascii())
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case(b"basic "))
    }

    /// The head to send to `target`, or to a proxy given what to ask it for and its login line.
    pub(crate) fn rewrite(&self, target: &Target, proxy: Option<(&Target, &str)>) -> Vec<u8> {
        let Self { method, path, minor_version, .. } = self;
        let (origin, login) = match proxy {
            Some((asked, login)) => (format!("http://{}", authority(asked)), login),
            None => (String::new(), ""),
        };
        // The answer to TRACE repeats the request, and the proxy itself may be the one to answer.
        let login = if method.eq_ignore_ascii_case("TRACE") { "" } else { login };
        let line = format!("{method} {origin}{path} HTTP/1.{minor_version}");
        let host = authority(target);
        let mut head =
            format!("{line}\r\nHost: {host}\r\n{login}Connection: close\r\n").into_bytes();
        for (name, value) in &self.headers {
            if !NOT_PASSED_ON.iter().any(|own| name.eq_ignore_ascii_case(own)) {
                head.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        head
    }
}
