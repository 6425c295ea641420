//! The connections that init has refused, as denials.

use std::cell::LazyCell;
use std::io::{PipeReader, Read};

use sbx_argv::quote;
use sbx_launch::setup::Refusal;
use sbx_policy::Plan;
use sbx_policy::egress::{Host, Port, Target};

use crate::{Denial, denials, symptoms};

const PAST_THE_PROXY: &str = "make the client use the proxy in HTTPS_PROXY or SOCKS_PROXY";

/// Those since the last call. Reading the pipe never waits.
pub(super) fn take(mut pipe: &PipeReader, plan: &Plan) -> Vec<Denial> {
    let mut records = Vec::new();
    let _ = pipe.read_to_end(&mut records);
    let on_host = LazyCell::new(symptoms::ports_on_host);
    let denial = |refusal| {
        let (target, hint) = match refusal {
            // A test that waits for its own server is refused too, but is denied nothing.
            Refusal::Tcp(to) if to.ip().is_loopback() && !on_host.contains(&to.port()) => {
                return None;
            }
            Refusal::Tcp(to) => {
                let target = Target::new(Host::Ip(to.ip()), Port::new(to.port())?);
                let decision = plan.policy().egress().decide(&target);
                (target.to_string(), decision.hint().unwrap_or(PAST_THE_PROXY).into())
            }
            // A lookup is remedied by allowing the host, and libc does without nscd.
            Refusal::Udp(to) if to.port() == 53 => return None,
            Refusal::Unix(path) if path.ends_with("/nscd/socket") => return None,
            Refusal::Udp(to) => (format!("{to} over UDP"), symptoms::NO_UDP.into()),
            Refusal::Unix(path) => {
                let (path, _) = denials::on_host(plan, &path)?;
                (path.to_string_lossy().into(), format!("--socket {}", quote(&path)))
            }
        };
        Some(Denial { kind: "connect".into(), target, hint, inferred: false })
    };
    let mut denials: Vec<Denial> = Vec::new();
    for new in Refusal::from_records(&String::from_utf8_lossy(&records)).filter_map(denial) {
        // Clients try both addresses of `localhost`.
        if new.hint == PAST_THE_PROXY || denials.iter().all(|known| known.hint != new.hint) {
            denials.push(new);
        }
    }
    denials
}
