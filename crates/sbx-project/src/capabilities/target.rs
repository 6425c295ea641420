//! Where the network probe goes.

use std::str::FromStr;

use sbx_exec::{Error, ErrorKind, Network, Policy};
use sbx_policy::egress::{self, Port};

/// An `http` or `https` URL, of characters that need no quoting inside single quotes.
#[derive(Debug, Clone)]
pub struct Target {
    url: String,
    host: String,
    address: egress::Target,
}

impl Target {
    pub(super) fn url(&self) -> &str {
        &self.url
    }

    pub(super) fn host(&self) -> &str {
        &self.host
    }

    pub(super) fn is_allowed(&self, policy: &Policy) -> bool {
        policy.network() == Network::Host || policy.egress().decide(&self.address).is_allowed()
    }
}

impl FromStr for Target {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        let is_plain = url.chars().all(|c| c.is_ascii_graphic() && !"'@\\".contains(c));
        let (rest, port) = match url.split_once("://") {
            Some(("http", rest)) if is_plain => (rest, Port::HTTP),
            Some(("https", rest)) if is_plain => (rest, Port::HTTPS),
            _ => {
                let message = "the probe's target is not a plain http or https URL";
                return Err(Error::new(ErrorKind::Invalid, message, "write it as https://HOST/"));
            }
        };
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        let address = egress::Target::parse_or(authority, port)?;
        let host = address.host().to_string().replace(['[', ']'], "");
        Ok(Self { url: url.to_owned(), host, address })
    }
}
