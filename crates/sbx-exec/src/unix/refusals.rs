//! The connections that init has refused, as denials.

use std::cell::LazyCell;
use std::io::{PipeReader, Read};
use std::net::SocketAddr;

use sbx_policy::Plan;
use sbx_policy::egress::{Host, Port, Target};

use crate::{Denial, symptoms};

const PAST_THE_PROXY: &str = "make the client use the proxy in HTTPS_PROXY or SOCKS_PROXY";

/// Those since the last call. Reading the pipe never waits.
pub(super) fn take(mut pipe: &PipeReader, plan: &Plan) -> Vec<Denial> {
    let mut lines = Vec::new();
    let _ = pipe.read_to_end(&mut lines);
    let on_host = LazyCell::new(symptoms::ports_on_host);
    let denial = |address: SocketAddr| {
        // A test that waits for its own server is refused too, but is denied nothing.
        if address.ip().is_loopback() && !on_host.contains(&address.port()) {
            return None;
        }
        let target = Target::new(Host::Ip(address.ip()), Port::new(address.port())?);
        let hint = plan.policy().egress().decide(&target).hint().unwrap_or(PAST_THE_PROXY).into();
        Some(Denial { kind: "connect".into(), target: target.to_string(), hint, inferred: false })
    };
    let mut denials: Vec<Denial> = Vec::new();
    for new in String::from_utf8_lossy(&lines).lines().flat_map(str::parse).filter_map(denial) {
        // Clients try both addresses of `localhost`.
        if new.hint == PAST_THE_PROXY || denials.iter().all(|known| known.hint != new.hint) {
            denials.push(new);
        }
    }
    denials
}
