//! What only the owner of a sandbox with its own network can see: lookups that have nowhere to go,
//! connections that init has refused, and servers that nobody can reach.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;

use sbx_launch::setup::Lent;
use sbx_policy::Plan;
use sbx_proxy::OfflineResolver;

use super::listening::Listeners;
use super::refusals;
use crate::Denial;
use crate::engines::ending::TCP_TABLES;
use crate::lock::lock;

#[derive(Default)]
pub(super) struct NetworkWatch {
    resolver: Option<OfflineResolver>,
    refusals: Option<PipeReader>,
    listeners: Mutex<Listeners>,
}

impl NetworkWatch {
    /// Takes what it needs out of `lent`.
    pub(super) fn new(plan: &Plan, lent: &mut Vec<(Lent, OwnedFd)>) -> Self {
        let mut take =
            |wanted: Lent| lent.extract_if(.., |(it, _)| *it == wanted).next().map(|it| it.1);
        let mut listeners = Listeners::default();
        listeners
            .tables
            .extend(TCP_TABLES.iter().filter_map(|it| take(Lent::Path(it.into()))).map(Into::into));
        // Where `resolv.conf` names no server, clients ask the first address of the loopback.
        let last = if plan.policy().egress().is_empty() { 1 } else { 53 };
        let resolver = take(Lent::DatagramSocket)
            .and_then(|it| OfflineResolver::new(it, [127, 0, 0, last].into()).ok());
        let refusals = take(Lent::Refusals).map(Into::into);
        Self { resolver, refusals, listeners: Mutex::new(listeners) }
    }

    /// Becomes readable when there is something to [`answer`](Self::answer).
    pub(super) fn lookups(&self) -> Option<BorrowedFd<'_>> {
        self.resolver.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn answer(&self) {
        self.resolver.iter().for_each(OfflineResolver::answer);
    }

    /// The lookups and refusals since the last call.
    pub(super) fn denials(&self, plan: &Plan) -> Vec<Denial> {
        let denial = |name: String| Denial {
            kind: "resolve".into(),
            hint: format!("--allow-host {name}"),
            target: name,
            inferred: false,
        };
        let refused = self.refusals.iter().flat_map(|pipe| refusals::take(pipe, plan));
        self.resolver
            .iter()
            .flat_map(OfflineResolver::take_names)
            .map(denial)
            .chain(refused)
            .collect()
    }

    /// A hint for each port that has been listened on for a while, and leads nowhere.
    pub(super) fn unpublished(&self, plan: &Plan) -> Vec<String> {
        let egress = plan.policy().egress();
        let mut ports = lock(&self.listeners).lasting();
        // The proxy has listeners of its own inside.
        let forwarded = egress
            .published()
            .iter()
            .map(|it| it.port())
            .chain(egress.host_ports().iter().copied());
        let known: Vec<_> = forwarded.map(|port| port.get()).collect();
        ports.retain(|port| {
            *port >= 1024
                && !known.contains(port)
                && !egress
                    .allowed()
                    .iter()
                    .any(|rule| rule.to_string().ends_with(&format!(":{port}")))
        });
        let hint = |port| {
            format!(
                "a server is listening on port {port} inside; to reach it from outside, add -p {port}"
            )
        };
        ports.into_iter().map(hint).collect()
    }
}
