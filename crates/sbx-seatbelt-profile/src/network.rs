//! Addresses, ports and Unix sockets.

use std::path::PathBuf;

use sbx_policy::egress::Port;
use sbx_policy::{Error, ErrorKind, MountKind, Network, Plan};

use crate::error::unsupported;
use crate::writer::Writer;

const TLS: &str = include_str!("sbpl/tls.sbpl");

pub(crate) fn write(
    out: &mut Writer,
    plan: &Plan,
    proxy_port: Option<Port>,
    private_dirs: &[PathBuf],
) -> Result<(), Error> {
    match plan.policy().network() {
        Network::Host => {
            out.fragment(include_str!("sbpl/network.sbpl"));
            out.fragment(TLS);
        }
        Network::Off => write_ports(out, plan, proxy_port)?,
        other => return Err(unsupported(format_args!("the network mode {other:?}"))),
    }
    write_sockets(out, plan, private_dirs);
    Ok(())
}

/// Loopback is the host's own, so each port that is opened is named.
fn write_ports(out: &mut Writer, plan: &Plan, proxy_port: Option<Port>) -> Result<(), Error> {
    let egress = plan.policy().egress();
    if egress.is_empty() {
        return Ok(());
    }
    if egress.allows_hosts() {
        if proxy_port.is_none() {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the policy allows hosts, but no proxy port was given",
                "start the proxy first, and pass its port to Runtime::proxy_port",
            ));
        }
        out.fragment(TLS);
    }
    let published = egress.published().iter().map(|mapping| mapping.port());
    let reachable = proxy_port.iter().chain(egress.host_ports()).copied().chain(published.clone());
    let remote: Vec<_> =
        reachable.map(|port| format!("(remote tcp \"localhost:{port}\")")).collect();
    let local: Vec<_> = published.map(|port| format!("(local tcp \"localhost:{port}\")")).collect();
    out.heading("The proxy, the host ports and the published ports.");
    out.rule("allow network-outbound", &remote);
    out.rule("allow network-bind network-inbound", &local);
    Ok(())
}

/// A socket in the project may be a host service's, so only the private folders are open.
fn write_sockets(out: &mut Writer, plan: &Plan, private_dirs: &[PathBuf]) {
    let granted = plan.mounts().iter().filter_map(|mount| match &mount.kind {
        MountKind::Socket { source } => Some(source),
        _ => None,
    });
    let mut filter =
        |end: &str, path: &PathBuf| format!("({end} unix-socket {})", out.filter("subpath", path));
    let local: Vec<_> = private_dirs.iter().map(|path| filter("local", path)).collect();
    let remote: Vec<_> =
        private_dirs.iter().chain(granted).map(|path| filter("remote", path)).collect();
    out.heading("Unix sockets: the run's own, and those granted.");
    out.line("(allow system-socket (socket-domain AF_UNIX))");
    out.rule("allow network-bind network-inbound", &local);
    out.rule("allow network-outbound", &remote);
}
