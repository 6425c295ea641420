//! One accepted connection, from its target being known until it is only relayed.

use std::io::{self, ErrorKind};
use std::net::TcpStream;
use std::sync::Arc;

use sbx_policy::egress::{Host, Port, Target};

use crate::dial::{Refusal, Route};
use crate::inspect::{Inspected, Permit};
use crate::parse::http::Request;
use crate::parse::tls;
use crate::pump::Connection;
use crate::relay::Relay;
use crate::report::{Denial, setup_error};
use crate::shared::Shared;
use crate::sync::WaitGuard;
use crate::wire::Wire;

pub(crate) struct Session<'a> {
    pub(crate) shared: &'a Shared,
    pub(crate) client: &'a TcpStream,
    open: &'a Arc<WaitGuard>,
    undelivered: Option<WaitGuard>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        client: &'a TcpStream,
        open: &'a Arc<WaitGuard>,
        undelivered: WaitGuard,
    ) -> Self {
        Self { shared, client, open, undelivered: Some(undelivered) }
    }

    pub(crate) fn wire(&self) -> Wire<'a> {
        Wire::new(self.client, &self.shared.stop)
    }

    /// Records a refusal. Returning the error from a handler resets the connection.
    pub(crate) fn report(&self, refusal: &Refusal) -> io::Error {
        match refusal {
            Refusal::Denied(denial) => self.shared.reporter.deny(denial),
            Refusal::Failed(_) if self.shared.stop.is_raised() => {}
            Refusal::Failed(failure) => self.shared.reporter.fail(failure),
        }
        ErrorKind::ConnectionRefused.into()
    }

    pub(crate) fn dial(&self, target: &Target) -> Result<TcpStream, Refusal> {
        let Shared { dialer, stop, .. } = self.shared;
        dialer.tunnel(target, &dialer.route(target, false, stop)?, stop)
    }

    /// Joins the client, which is inside the sandbox, to the `server` dialled for `target`.
    pub(crate) fn tunnel(&mut self, target: &Target, server: &TcpStream) -> io::Result<()> {
        if self.inspects(target) {
            return self.inspect(target, server, Vec::new());
        }
        let mut relay = Relay::new(&self.shared.pipes, self.client, server)?;
        self.register(target, relay.inside())?;
        // A port of the host's loopback serves one thing, whatever it is called.
        if target.port() == Port::HTTPS && !target.host().is_localhost() {
            relay.until_inside_speaks(&self.shared.stop)?;
            self.check_hello(target, server)?;
        }
        self.hand_over(relay)
    }

    pub(crate) fn inspects(&self, target: &Target) -> bool {
        self.shared.dialer.rules.current().inspects(target)
    }

    /// Hands the connection to the inspector, with what has been read of it.
    pub(crate) fn inspect(
        &self,
        target: &Target,
        server: &TcpStream,
        already_read: Vec<u8>,
    ) -> io::Result<()> {
        let inspector = self.shared.inspector.as_ref().ok_or(ErrorKind::Unsupported)?;
        #[cfg(target_os = "linux")]
        crate::relay::tune_for_loopback(self.client);
        let _client = Arc::new(self.client.try_clone()?);
        self.register(target, &_client)?;
        let (rules, reporter) =
            (Arc::clone(&self.shared.dialer.rules), Arc::clone(&self.shared.reporter));
        let permit = Permit {
            target: target.clone(),
            rules,
            reporter,
            _open: Arc::clone(self.open),
            _client,
        };
        let (client, server) = (self.client.try_clone()?, server.try_clone()?);
        inspector.serve(Inspected { client, server, already_read, permit })
    }

    /// The host may have been withdrawn while it was being dialled.
    fn register(&self, target: &Target, client: &Arc<TcpStream>) -> io::Result<()> {
        self.shared.tunnels.add(target, client);
        self.shared.dialer.check(target).map_err(|refusal| self.report(&refusal))
    }

    /// Frees this thread: an open connection needs none.
    fn hand_over(&mut self, relay: Relay) -> io::Result<()> {
        let (undelivered, _open) = (self.undelivered.take(), Arc::clone(self.open));
        self.shared.pump.add(Connection { relay, undelivered, _open }, &self.shared.stop)
    }

    /// Many sites share an address, and the TLS hello chooses between them.
    fn check_hello(&self, target: &Target, server: &TcpStream) -> io::Result<()> {
        match self.wire().next_byte() {
            Ok(first) if tls::starts_record(first) => {}
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            // What follows would go out unchecked.
            Err(error) => return Err(error),
        }
        let (name, hello) = self.wire().read(tls::server_name).inspect_err(|error| {
            if error.kind() == ErrorKind::InvalidData {
                self.shared.reporter.fail(&setup_error(
                    format!("closed a connection to {target}: its TLS hello cannot be read"),
                    "use a client that sends a standard hello with a valid server name",
                ));
            }
        })?;
        if let Some(named) = name.map(|host: Host| Target::new(host, target.port())) {
            self.shared.dialer.check(&named).map_err(|refusal| self.report(&refusal))?;
            if self.inspects(&named) {
                let decision = self.shared.dialer.rules.current().decide(&named);
                let reason = format!("its requests are checked, and it was dialled as {target}");
                let denial =
                    Denial::connect(&named, &decision).because(reason, "dial it by its name");
                return Err(self.report(&Refusal::Denied(denial)));
            }
        }
        Wire::new(server, &self.shared.stop).write(&hello)
    }

    /// Passes on one HTTP request, and no more: an upstream proxy would serve a second for any host.
    pub(crate) fn forward(
        &mut self,
        target: &Target,
        request: &Request,
        route: &Route<'_>,
        server: &TcpStream,
    ) -> io::Result<()> {
        let head = match route {
            Route::Direct(_) => request.rewrite(target, None),
            Route::Chained(proxy, asked) => {
                request.rewrite(target, Some((asked, &proxy.authorization)))
            }
        };
        let relay = Relay::new(&self.shared.pipes, self.client, server)?.only(request.body);
        self.register(target, relay.inside())?;
        Wire::new(server, &self.shared.stop).write(&head)?;
        self.hand_over(relay)
    }

    /// Joins the client, which is on the host, to a server inside the sandbox.
    pub(crate) fn admit(&mut self, inside: &TcpStream) -> io::Result<()> {
        self.hand_over(Relay::new(&self.shared.pipes, inside, self.client)?)
    }
}
