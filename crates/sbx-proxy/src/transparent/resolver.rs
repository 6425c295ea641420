//! The sandbox's name server, which never asks another, and the reports of what it turned down.

use std::collections::HashSet;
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
    caught: HashSet<SocketAddr>,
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
        Self {
            socket,
            interceptor,
            names,
            caught: HashSet::new(),
            decoys: 0,
            undialled: Vec::new(),
        }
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
        if ports_to_catch(name, shared).is_empty() {
            return self.answer_unlisted(name, shared);
        }
        let Some(address) = lock(&self.names).assign(name) else {
            shared.reporter.fail(&setup_error(
                format!("the sandbox has looked up {MAX_NAMES} names and can be given no more"),
                "split the work over several runs",
            ));
            return Answer::ServerFailure;
        };
        self.catch(name, address, shared, listeners);
        Answer::Address(address)
    }

    fn catch(
        &mut self,
        name: &HostName,
        address: Ipv4Addr,
        shared: &Shared,
        listeners: &mut Vec<Listener>,
    ) {
        let ports = ports_to_catch(name, shared).into_iter();
        let addresses = ports.map(|port| SocketAddr::from((address, port.get())));
        let addresses: Vec<_> = addresses.filter(|new| self.caught.insert(*new)).collect();
        if let Err(error) = self.interceptor.catch(&addresses, listeners) {
            shared.reporter.fail(&setup_error(
                format!("cannot catch connections to {name}: {error}"),
                "if a server inside uses the same port on 0.0.0.0, bind it to 127.0.0.1",
            ));
        }
    }

    fn answer_unlisted(&mut self, name: &HostName, shared: &Shared) -> Answer {
        match name.as_str().rsplit('.').next() {
            Some("localhost") => return Answer::Address(Ipv4Addr::LOCALHOST),
            // Reverse lookups, and the name reserved for failing, ask for no host.
            Some("arpa" | "invalid") => return Answer::NoSuchName,
            _ => {}
        }
        let target = Target::new(Host::Name(name.clone()), Port::HTTPS);
        let unlisted = *shared.dialer.rules.current().decide(&target).reason() == Reason::NotListed;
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
            let decision = shared.dialer.rules.current().decide(&target);
            if !decision.is_allowed() {
                shared.reporter.deny(&Denial::connect(&target, &decision));
            }
        }
    }
}

/// Those that the rules allow, and the usual ones if the user would be asked.
fn ports_to_catch(name: &HostName, shared: &Shared) -> Vec<Port> {
    let (rules, host) = (&shared.dialer.rules, Host::Name(name.clone()));
    let is_asked = |port: &Port| rules.question(&Target::new(host.clone(), *port)).is_some();
    let mut ports = rules.current().allowed_ports(&host);
    ports.extend([Port::HTTP, Port::HTTPS].into_iter().filter(is_asked));
    ports
}

fn report_lookup(name: &HostName, shared: &Shared) {
    let decision =
        shared.dialer.rules.current().decide(&Target::new(Host::Name(name.clone()), Port::HTTPS));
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

    fn follow_rules(&mut self, shared: &Shared, listeners: &mut Vec<Listener>) {
        self.report_refused(shared);
        let names = lock(&self.names).all();
        names.iter().for_each(|(name, address)| self.catch(name, *address, shared, listeners));
        self.undialled.retain(|name| ports_to_catch(name, shared).is_empty());
        let _ = self.interceptor.catch_any_host(&shared.dialer.rules.current());
    }

    fn finish(&mut self, shared: &Shared) {
        self.serve(shared, &mut Vec::new());
        self.undialled.iter().for_each(|name| report_lookup(name, shared));
    }
}
