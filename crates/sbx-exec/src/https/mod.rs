//! What a run needs whose HTTPS requests are read: a certificate authority, and the secrets.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use sbx_https::{Authority, Rotation, Secrets, Service};
use sbx_policy::egress::Egress;
use sbx_policy::{Error, Policy};
use sbx_proxy::Builder;

use crate::host::Caller;
use crate::rotation::Rotations;
use crate::settings;

pub(crate) struct Https {
    authority: Arc<Authority>,
    secrets: Arc<Secrets>,
    /// What the host trusts, and what its Node does besides, as PEM.
    trusted: Arc<[u8]>,
    trusted_by_node: Vec<u8>,
    /// Whether the command can meet other certificates than the run's own.
    has_tunnels: bool,
}

impl Https {
    pub(crate) fn new(
        policy: &Policy,
        caller: &Caller,
        rotations: &Rotations,
        is_instance: bool,
    ) -> Result<Self, Error> {
        // Programs write a key to their settings, so in a kept home its stand-in has to last too.
        let seed = policy.kept_home().map(|home| home.as_os_str().as_encoded_bytes());
        let mut secrets = Secrets::default();
        for rule in policy.egress().secret_hosts() {
            let set = policy.env().filter(|(name, ..)| *name == rule.variable()).last();
            let value = set.and_then(|(_, value, _)| value).unwrap_or(OsStr::new(""));
            let rotation = rotations.get(rule.variable()).cloned();
            secrets.add(
                rule,
                value,
                seed,
                rotation.map(|(max_age, fetch)| Rotation { max_age, fetch }),
            )?;
        }
        let user = settings::user((&caller.env, &caller.user.home), policy);
        Ok(Self {
            authority: Arc::new(Authority::new()?),
            secrets: Arc::new(secrets),
            trusted: user.trusted_certificates().into(),
            trusted_by_node: user.node_certificates(),
            // An instance can be given more hosts.
            has_tunnels: is_instance || has_tunnels(policy.egress()),
        })
    }

    /// The contents of the files that [`certificates`](crate::certificates) names.
    pub(crate) fn files(&self) -> [Vec<u8>; 3] {
        let own = self.authority.certificate().as_bytes();
        // Writing the host's, and each client's reading them, would be most of what a start costs.
        let with = |hosts: &[u8]| [own, if self.has_tunnels { hosts } else { &[] }].concat();
        let all = with(&self.trusted);
        let java = sbx_https::java_trust_store(&all);
        [all, with(&self.trusted_by_node), java]
    }

    pub(crate) fn inspect(&self, proxy: Builder) -> Builder {
        let service =
            Service::new(self.authority.clone(), self.trusted.clone(), self.secrets.clone());
        proxy.inspector(Box::new(service))
    }

    /// A secret may be in other variables than its own, as in git's settings for a token.
    pub(crate) fn conceal(&self, variables: &mut [(OsString, OsString)]) {
        self.secrets.conceal(variables.iter_mut().map(|(_, value)| value));
    }
}

fn has_tunnels(egress: &Egress) -> bool {
    let secrets = egress.secret_hosts().iter().map(|rule| rule.host());
    let decrypted: HashSet<_> =
        egress.requests().iter().map(|rule| rule.host()).chain(secrets).collect();
    egress.asks() || !egress.host_ports().is_empty() || egress.allowed().len() > decrypted.len()
}
