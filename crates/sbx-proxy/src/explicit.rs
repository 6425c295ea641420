//! A proxy that clients are told about: HTTP and SOCKS5 on one loopback port.

use std::fmt;
use std::io;
use std::sync::Arc;

use sbx_policy::egress::{Egress, Target};
use sbx_policy::{Error, ErrorKind};

use crate::dial::Refusal;
use crate::parse::http::{self, Request};
use crate::parse::socks::{self, Reply};
use crate::report::setup_error;
use crate::server::Listener;
use crate::session::Session;
use crate::{publish, sockets};

const USER: &str = "sbx";

/// Where an explicit proxy listens, and how to tell clients about it.
#[derive(Clone)]
pub struct Endpoint {
    port: u16,
    password: String,
    no_proxy: String,
}

impl Endpoint {
    /// The port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The variables to set for the command. They hold the credential: keep them out of any argv.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let url = |scheme| format!("{scheme}://{USER}:{}@127.0.0.1:{}", self.password, self.port);
        let both_cases = [
            (["HTTP_PROXY", "http_proxy"], url("http")),
            (["HTTPS_PROXY", "https_proxy"], url("http")),
            // Python's httpx fails at start-up if this names SOCKS and an optional module is missing.
            (["ALL_PROXY", "all_proxy"], url("http")),
            (["SOCKS_PROXY", "socks_proxy"], url("socks5h")),
            (["NO_PROXY", "no_proxy"], self.no_proxy.clone()),
        ];
        let pairs =
            both_cases.into_iter().flat_map(|(names, v)| names.map(|name| (name, v.clone())));
        pairs.chain([("NODE_USE_ENV_PROXY", "1".to_owned())]).collect()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("port", &self.port).finish_non_exhaustive()
    }
}

pub(crate) fn open(egress: &Egress) -> Result<(Vec<Listener>, Endpoint), Error> {
    let mut listeners = Vec::new();
    // The sandbox shares the host's loopback, so a port published as itself only has to be free.
    for &mapping in egress.published().iter().filter(|m| m.host_port() == m.port()) {
        publish::open(mapping, sockets::host_socket, &mut Vec::new())?;
    }
    let moved = || egress.published().iter().filter(|m| m.host_port() != m.port());
    for &mapping in moved() {
        if egress.published().iter().any(|other| other.port() == mapping.host_port()) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("--publish {mapping} takes a port that the sandbox needs for a server"),
                "choose another host port: this engine shares the host's loopback",
            ));
        }
        publish::open(mapping, sockets::host_socket, &mut listeners)?;
    }
    let endpoint = listen(egress, &mut listeners).map_err(|error| {
        setup_error(format!("cannot listen on 127.0.0.1: {error}"), "check that loopback is up")
    })?;
    Ok((listeners, endpoint))
}

fn listen(egress: &Egress, listeners: &mut Vec<Listener>) -> io::Result<Endpoint> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let password = format!("{:032x}", u128::from_ne_bytes(random));
    let login = Login(format!("{USER}:{password}").into_bytes());
    let socket = sockets::listen(&sockets::host_socket, sockets::localhost(0)[0])?;
    let port = socket.local_addr()?.as_socket().ok_or(io::ErrorKind::AddrNotAvailable)?.port();
    listeners.push(Listener { socket, handler: Arc::new(move |session| serve(session, &login)) });
    // Clients reach the sandbox's own servers directly, unless a rule asks for that address.
    let direct = ["localhost", "127.0.0.1", "::1"]
        .into_iter()
        .filter(|host| host.parse().is_ok_and(|host| egress.allowed_ports(&host).is_empty()));
    Ok(Endpoint { port, password, no_proxy: direct.collect::<Vec<_>>().join(",") })
}

/// `USER:PASSWORD`.
struct Login(Vec<u8>);

impl Login {
    /// Takes the same time wherever the first difference is.
    fn is(&self, offered: &[u8]) -> bool {
        let difference = self.0.iter().zip(offered).fold(0, |sum, (a, b)| sum | (a ^ b));
        std::hint::black_box(difference) == 0 && self.0.len() == offered.len()
    }
}

fn serve(session: &mut Session<'_>, login: &Login) -> io::Result<()> {
    match session.wire().next_byte()? {
        socks::VERSION => serve_socks(session, login),
        _ => serve_http(session, login),
    }
}

fn serve_socks(session: &mut Session<'_>, login: &Login) -> io::Result<()> {
    let wire = session.wire();
    if !wire.read(socks::offers_password)?.0 {
        return wire.write_last(socks::NO_METHOD);
    }
    wire.write(socks::USE_PASSWORD)?;
    if !login.is(&wire.read(socks::login)?.0) {
        return wire.write_last(socks::LOGIN_REFUSED);
    }
    wire.write(socks::LOGIN_ACCEPTED)?;
    let target = match wire.read(socks::request)?.0 {
        Ok(target) => target,
        Err(reply) => return wire.write_last(&reply.bytes()),
    };
    match session.dial(&target) {
        Ok(server) => {
            session.wire().write(&Reply::Succeeded.bytes())?;
            session.tunnel(&target, &server)
        }
        Err(refusal) => {
            session.report(&refusal);
            let denied = matches!(refusal, Refusal::Denied(_));
            let reply = if denied { Reply::NotAllowed } else { Reply::Unreachable };
            session.wire().write_last(&reply.bytes())
        }
    }
}

fn serve_http(session: &mut Session<'_>, login: &Login) -> io::Result<()> {
    let Ok((request, _)) = session.wire().read(http::request) else {
        return respond(session, "400 Bad Request", "this is not a valid HTTP request");
    };
    if !request.login().is_some_and(|offered| login.is(&offered)) {
        let status = "407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"sbx\"";
        return respond(session, status, "use the user and password in HTTP_PROXY");
    }
    let Some(target) = &request.target else {
        return respond(session, "400 Bad Request", "send CONNECT HOST:PORT, or an http:// URL");
    };
    match pass_on(session, target, &request) {
        Ok(outcome) => outcome,
        Err(refusal) => {
            session.report(&refusal);
            match refusal {
                Refusal::Denied(denial) => respond(session, "403 Forbidden", &denial.to_string()),
                Refusal::Failed(error) => respond(session, "502 Bad Gateway", &error.to_string()),
            }
        }
    }
}

fn pass_on(
    session: &mut Session<'_>,
    target: &Target,
    request: &Request,
) -> Result<io::Result<()>, Refusal> {
    if request.is_connect() {
        let server = session.dial(target)?;
        let accepted = session.wire().write(b"HTTP/1.1 200 Connection established\r\n\r\n");
        return Ok(accepted.and_then(|()| session.tunnel(target, &server)));
    }
    if session.inspects(target) {
        let server = session.dial(target)?;
        return Ok(session.inspect(target, &server, request.rewrite(target, None)));
    }
    let (dialer, stop) = (&session.shared.dialer, &session.shared.stop);
    let route = dialer.route(target, true, stop)?;
    let server = dialer.open(target, &route, stop)?;
    Ok(session.forward(target, request, &route, &server))
}

fn respond(session: &Session<'_>, status: &str, text: &str) -> io::Result<()> {
    let body = format!("sbx: {text}\n");
    let headers = format!("Content-Type: text/plain\r\nContent-Length: {}", body.len());
    let response = format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}");
    session.wire().write_last(response.as_bytes())
}
