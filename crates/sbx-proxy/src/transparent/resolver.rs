//! The sandbox's name server, which never asks another, and the reports of what it turned down.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use sbx_policy::egress::{Host, HostName, Port, Reason, Target};

use super::interceptor::Interceptor;
use super::names::{MAX_NAMES, Names};
use crate::parse::dns::{Answer, Query};
use crate::report::{Denial, DenialKind, setup_error};
use crate::server::{Listener, Service};
use crate::shared::Shared;
use crate::sync::lock;

/// So that denied names cannot use up the addresses of allowed ones.
const MAX_DECOYS: usize = 1024;
const QUERY_BATCH: usize = 256;

pub(super) struct Resolver {
    socket: UdpSocket,
    interceptor: Interceptor,
    names: Arc<Mutex<Names>>,
    /// A denied name gets an address that refuses connections, because only the attempt to connect
    /// reveals the port, and with it the flag that would allow it.
    decoys: usize,
    /// Names with such an address that nothing has dialled yet.
    undialled: Vec<HostName>,
}

impl Resolver {
    pub(super) fn new(
        socket: UdpSocket,
        interceptor: Interceptor,
        names: Arc<Mutex<Names>>,
    ) -> Self {
        Self { socket, interceptor, names, decoys: 0, undialled: Vec::new() }
    }

    fn answer(
        &mut self,
        name: &HostName,
        shared: &Shared,
        listeners: &mut Vec<Listener>,
    ) -> Answer {
        if let Some(address) = lock(&self.names).address(name) {
            return Answer::Address(address);
        }
        let ports = shared.dialer.egress.allowed_ports(&Host::Name(name.clone()));
        if ports.is_empty() {
            return self.answer_unlisted(name, shared);
        }
        let Some(address) = lock(&self.names).assign(name) else {
            shared.reporter.fail(&setup_error(
                format!("the sandbox has looked up {MAX_NAMES} names and can be given no more"),
                "split the work over several runs",
            ));
            return Answer::ServerFailure;
        };
        let addresses: Vec<SocketAddr> = ports.iter().map(|p| (address, p.get()).into()).collect();
        if let Err(error) = self.interceptor.catch(&addresses, listeners) {
            shared.reporter.fail(&setup_error(
                format!("cannot catch connections to {name}: {error}"),
                "if a server inside uses the same port on 0.0.0.0, bind it to 127.0.0.1",
            ));
        }
        Answer::Address(address)
    }

    fn answer_unlisted(&mut self, name: &HostName, shared: &Shared) -> Answer {
        match name.as_str().rsplit('.').next() {
            Some("localhost") => return Answer::Address(Ipv4Addr::LOCALHOST),
            // Reverse lookups, and the name reserved for failing, ask for no host.
            Some("arpa" | "invalid") => return Answer::NoSuchName,
            _ => {}
        }
        let target = Target::new(Host::Name(name.clone()), Port::HTTPS);
        let unlisted = *shared.dialer.egress.decide(&target).reason() == Reason::NotListed;
        if unlisted
            && self.interceptor.nftables().is_some()
            && self.decoys < MAX_DECOYS
            && let Some(address) = lock(&self.names).assign(name)
        {
            self.decoys += 1;
            self.undialled.push(name.clone());
            return Answer::Address(address);
        }
        report_lookup(name, shared);
        Answer::NoSuchName
    }

    fn report_refused(&mut self, shared: &Shared) {
        for address in
            self.interceptor.nftables().map(|nftables| nftables.refused()).unwrap_or_default()
        {
            let Some(target) = lock(&self.names).target(address) else { continue };
            if let Host::Name(name) = target.host() {
                self.undialled.retain(|other| other != name);
            }
            let decision = shared.dialer.egress.decide(&target);
            if !decision.is_allowed() {
                shared.reporter.deny(&Denial::connect(&target, &decision));
            }
        }
    }
}

fn report_lookup(name: &HostName, shared: &Shared) {
    let decision = shared.dialer.egress.decide(&Target::new(Host::Name(name.clone()), Port::HTTPS));
    shared.reporter.deny(&Denial::new(DenialKind::Resolve, name, &decision));
}

impl Service for Resolver {
    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let log = self.interceptor.nftables().map(|nftables| nftables.log());
        log.into_iter().chain([self.socket.as_fd()]).collect()
    }

    fn serve(&mut self, shared: &Shared, listeners: &mut Vec<Listener>) {
        self.report_refused(shared);
        let mut packet = [0; 512];
        for _ in 0..QUERY_BATCH {
            let Ok((length, client)) = self.socket.recv_from(&mut packet) else { break };
            let Ok(query) = Query::parse(&packet[..length]) else { continue };
            let answer = match &query.name {
                Some(name) => self.answer(name, shared, listeners),
                None => Answer::NoSuchName,
            };
            // A client that misses its answer asks again.
            let _ = self.socket.send_to(&query.reply(answer), client);
        }
    }

    fn finish(&mut self, shared: &Shared) {
        self.serve(shared, &mut Vec::new());
        self.undialled.iter().for_each(|name| report_lookup(name, shared));
    }
}
