//! Entry points for fuzzers and property tests. Each panics if a parser breaks its contract.

use std::fmt::Debug;
use std::net::Ipv4Addr;

use crate::parse::body::Body;
use crate::parse::{ParseError, Parsed, dns, http, packet_log, socks, tls};

/// A message must not depend on the bytes after it, nor be complete without its last byte.
fn streams<T: PartialEq + Debug>(parse: impl Fn(&[u8]) -> Parsed<T>, bytes: &[u8]) -> Option<T> {
    let (message, length) = parse(bytes).ok()?;
    assert_eq!(parse(&bytes[..length]).as_ref().map(|(same, _)| same), Ok(&message));
    assert_eq!(parse(&bytes[..length - 1]).err(), Some(ParseError::Incomplete));
    Some(message)
}

/// A DNS query.
pub fn dns_query(bytes: &[u8]) {
    if let Ok(query) = dns::Query::parse(bytes) {
        let reply = query.reply(dns::Answer::Address(Ipv4Addr::LOCALHOST));
        assert!(reply.len() <= 512 && reply[..2] == bytes[..2]);
        assert!(dns::Query::parse(&reply).is_err(), "a reply must not be answered");
    }
}

/// The kernel's report of a refused packet, which must not depend on later attributes.
pub fn logged_packet(bytes: &[u8]) {
    if let Some(destination) = packet_log::destination(bytes) {
        assert_eq!(packet_log::destination(&bytes.repeat(2)), Some(destination));
    }
}

/// A TLS hello.
pub fn tls_hello(bytes: &[u8]) {
    streams(tls::server_name, bytes);
}

/// Any message of a SOCKS5 client.
pub fn socks_message(bytes: &[u8]) {
    streams(socks::offers_password, bytes);
    streams(socks::login, bytes);
    streams(socks::request, bytes);
}

/// The head of an HTTP request.
pub fn http_request(bytes: &[u8]) {
    let Some(request) = streams(http::request, bytes) else { return };
    assert!(request.login().is_none_or(|login| login.len() < bytes.len()));
    if request.is_connect() {
        return;
    }
    let checked = "checked.test:80".parse().expect("a valid target");
    let head = request.rewrite(&checked, Some((&checked, "")));
    // Only the added headers can make it unreadable, by exceeding their number.
    if let Ok((passed_on, length)) = http::request(&head) {
        assert_eq!((length, passed_on.login(), passed_on.body), (head.len(), None, request.body));
        assert_eq!(passed_on.target, Some(checked));
    }
}

/// The answer of the host's proxy.
pub fn http_response(bytes: &[u8]) {
    streams(http::response_status, bytes);
}

/// A chunked HTTP body, which must end at the same place however it arrives.
pub fn chunked_body(bytes: &[u8]) {
    let (mut at_once, mut bytewise) = (Body::ChunkStart, Body::ChunkStart);
    let total: Result<usize, _> = bytes.chunks(1).map(|byte| bytewise.take(byte)).sum();
    assert_eq!(at_once.take(bytes).ok(), total.ok());
}
