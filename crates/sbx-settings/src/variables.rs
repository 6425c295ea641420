//! Which variables hold settings that may have a credential in them, or name a file.

use sbx_credentials::{is_secret, proxy_without_login, without_logins};

use crate::{LeftOut, Provided, User, certificates};

/// How the names of package clients' options begin.
const CLIENTS: &[&str] = &["npm_config_", "NPM_CONFIG_", "YARN_", "BUN_CONFIG_", "PIP_", "UV_"];
/// Those of their options that name files to install from. Any other path would lead nowhere inside.
const SOURCES: &[&str] =
    &["PIP_CONSTRAINT", "PIP_FIND_LINKS", "PIP_REQUIREMENT", "UV_CONSTRAINT", "UV_FIND_LINKS"];

#[rustfmt::skip]
const OPTIONS: &[&str] = &[
    // Mirrors
    "COREPACK_NPM_REGISTRY", "PLAYWRIGHT_DOWNLOAD_HOST", "GOPROXY", "GONOPROXY", "GOPRIVATE",
    "GOSUMDB", "GONOSUMDB", "GOINSECURE", "CARGO_NET_OFFLINE", "RUSTUP_DIST_SERVER",
    // Options for compilers and runtimes
    "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "RUSTDOCFLAGS", "GOFLAGS",
    "NODE_OPTIONS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS",
];

#[rustfmt::skip]
const PROXIES: &[&str] = &[
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
];

/// With no network, npm and pnpm would try again for over a minute before they fail.
const WHEN_OFFLINE: &[(&str, &str)] = &[("npm_config_fetch_retries", "0"), ("PIP_RETRIES", "0")];

impl User<'_> {
    /// Adds the variables that tools read.
    pub fn variables(&self, provided: &mut Provided) {
        let impatient = WHEN_OFFLINE.iter().filter(|_| self.is_offline);
        provided.variables.extend(impatient.map(|&(name, value)| (name.into(), value.into())));
        for (name, value) in
            self.variables.iter().filter_map(|(name, it)| name.to_str().zip(it.to_str()))
        {
            let is_clients = CLIENTS.iter().any(|start| name.starts_with(start));
            let is_proxy =
                PROXIES.contains(&name) || is_clients && name.to_lowercase().ends_with("proxy");
            let is_usable = !value.starts_with('/') || SOURCES.contains(&name);
            let kept = match name {
                _ if certificates::variables().any(|known| known == name) => Some(value.to_owned()),
                _ if is_proxy && self.has_host_network => Some(proxy_without_login(value)),
                _ if !is_proxy && (OPTIONS.contains(&name) || is_clients && is_usable) => {
                    Some(without_logins(value)).filter(|kept| {
                        !is_secret(name, kept) && !name.to_lowercase().ends_with("_otp")
                    })
                }
                _ => continue,
            };
            provided
                .left_out
                .extend((kept.as_deref() != Some(value)).then(|| LeftOut::Variable(name.into())));
            provided.variables.extend(kept.map(|kept| (name.into(), kept.into())));
        }
    }
}
