//! Starting the proxy that an allow-list or a forwarded port needs.

use sbx_launch::unix::Link;
use sbx_policy::Error;
use sbx_proxy::{Builder, Proxy, Standby, Upstream};

use crate::context::Context;
use crate::engines::ProxyEndpoint;
use crate::os_error;

fn builder(context: &Context) -> Result<Builder, Error> {
    let env = &context.caller.env;
    let get = |name: &str| env.get(&name.to_ascii_lowercase()).or(env.get(name))?.to_str();
    let mut upstream = get("NO_PROXY").into_iter().fold(Upstream::default(), Upstream::no_proxy);
    // Forwarded ports never go through the host's proxy, so its setting cannot be in their way.
    if context.policy.egress().allows_hosts() {
        upstream = get("HTTP_PROXY").into_iter().try_fold(upstream, Upstream::http_proxy)?;
        upstream = get("HTTPS_PROXY").into_iter().try_fold(upstream, Upstream::https_proxy)?;
    }
    let (on_denial, on_failure) = (context.notify.clone(), context.notify.clone());
    let mut builder = Proxy::builder(context.policy.egress().clone())
        .upstream(upstream)
        .on_denial(move |denial| on_denial(&denial.to_string()))
        .on_failure(move |failure| on_failure(&failure.to_string()));
    if let Some(ask) = context.ask.clone() {
        builder = builder.on_question(move |rule| ask(rule));
    }
    Ok(context.https.iter().fold(builder, |builder, https| https.inspect(builder)))
}

/// A proxy on the host's loopback, which clients find through variables.
pub(super) fn start_explicit(context: &Context) -> Result<(Proxy, ProxyEndpoint), Error> {
    let (proxy, endpoint) = builder(context)?.start_explicit()?;
    let variables =
        endpoint.variables().into_iter().map(|(name, value)| (name.into(), value.into()));
    Ok((proxy, ProxyEndpoint { port: endpoint.port(), variables: variables.collect() }))
}

pub(super) fn stand_by(context: &Context) -> Result<Standby, Error> {
    builder(context)?.stand_by()
}

/// A proxy that listens inside the sandbox's own network namespace.
#[cfg(target_os = "linux")]
pub(super) fn start_transparent(proxy: Standby, link: &Link) -> Result<Proxy, Error> {
    let maker =
        link.socket_maker().map_err(|cause| os_error("reach the sandbox's network", cause))?;
    proxy.start_transparent(move |request| {
        maker.socket(request.family(), request.kind(), request.protocol())
    })
}

#[cfg(not(target_os = "linux"))]
pub(super) fn start_transparent(_: Standby, _: &Link) -> Result<Proxy, Error> {
    Err(os_error("reach the sandbox's network", std::io::ErrorKind::Unsupported))
}
