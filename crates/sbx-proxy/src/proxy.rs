//! Starting and stopping.

use std::fmt;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{SigSet, SigmaskHow};
use sbx_policy::Error;
use sbx_policy::egress::{AllowRule, Egress};

use crate::dial::Dialer;
use crate::explicit::{self, Endpoint};
use crate::inspect::Inspector;
use crate::latch::Latch;
use crate::report::{Denial, Reporter, Summary, setup_error};
use crate::server::{self, Opened};
use crate::shared::Shared;
use crate::upstream::Upstream;

const GRACE: Duration = Duration::from_secs(1);

/// The settings of a [`Proxy`].
#[must_use]
pub struct Builder {
    pub(crate) dialer: Dialer,
    reporter: Reporter,
    inspector: Option<Box<dyn Inspector>>,
}

impl Builder {
    /// Sends allowed connections through the host's own proxies.
    pub fn upstream(mut self, upstream: Upstream) -> Self {
        self.dialer.upstream = upstream;
        self
    }

    /// Called, on a thread of the proxy, for each entry of [`Summary::denials`] as it is added.
    pub fn on_denial(mut self, callback: impl Fn(&Denial) + Send + Sync + 'static) -> Self {
        self.reporter.on_denial = Some(Box::new(callback));
        self
    }

    /// Called, on a thread of the proxy, for each entry of [`Summary::failures`] as it is added.
    pub fn on_failure(mut self, callback: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.reporter.on_failure = Some(Box::new(callback));
        self
    }

    /// Called under [`Egress::asks`], on a thread of the proxy and for one rule at a time, while a
    /// connection waits. Whether the rule is allowed or not holds from then on.
    pub fn on_question(self, ask: impl Fn(&AllowRule) -> bool + Send + Sync + 'static) -> Self {
        self.dialer.rules.ask.get_or_init(|| Box::new(ask));
        self
    }

    /// Without one, every connection whose requests must be read is refused.
    pub fn inspector(self, inspector: Box<dyn Inspector>) -> Self {
        Self { inspector: Some(inspector), ..self }
    }

    /// Starts an HTTP and SOCKS5 proxy on the host's loopback, for a sandbox that shares it.
    pub fn start_explicit(self) -> Result<(Proxy, Endpoint), Error> {
        let (listeners, endpoint) = explicit::open(&self.dialer.rules.current())?;
        Ok((self.stand_by()?.serve((listeners, None)), endpoint))
    }

    /// Does the part of starting that needs no sandbox yet.
    pub fn stand_by(self) -> Result<Standby, Error> {
        let start = || -> io::Result<Standby> {
            let shared = Arc::new(Shared {
                dialer: self.dialer,
                reporter: Arc::new(self.reporter),
                pipes: Arc::default(),
                pump: Default::default(),
                inspector: self.inspector,
                tunnels: Default::default(),
                closing: Latch::new()?,
                stop: Arc::new(Latch::new()?),
                connections: Arc::default(),
                undelivered: Arc::default(),
            });
            let (for_thread, (work, awaited)) = (Arc::clone(&shared), mpsc::channel());
            let (to_acceptor, from_owner) = UnixStream::pair()?;
            let serve = move || {
                if let Ok((listeners, service)) = awaited.recv() {
                    server::run(&for_thread, &from_owner, listeners, service);
                }
            };
            // The proxy's threads inherit a full mask: they must not take the supervisor's signals,
            // nor die of SIGPIPE.
            let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
            let spawned = std::thread::Builder::new().name("sbx-proxy".into()).spawn(serve);
            mask.thread_set_mask()?;
            Ok(Standby { work, proxy: Proxy { shared, to_acceptor, thread: Some(spawned?) } })
        };
        start().map_err(|error| {
            setup_error(
                format!("cannot start the network proxy: {error}"),
                "raise the limits of `ulimit -n` and `-u`",
            )
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("egress", &self.dialer.rules.current())
            .finish_non_exhaustive()
    }
}

/// A proxy whose thread waits for its sockets.
#[derive(Debug)]
pub struct Standby {
    /// Dropped first, which ends the wait.
    work: mpsc::Sender<Opened>,
    proxy: Proxy,
}

impl Standby {
    /// Takes over an empty network namespace whose loopback is up. The command may start as soon as
    /// this returns, with 127.0.0.53 as its name server.
    ///
    /// `sockets` returns a fresh socket made in that namespace, and is called from any thread for as
    /// long as the proxy runs. Its maker needs no privilege, but the calling process must hold every
    /// capability over the namespace, as the outside owner of its user namespace does.
    #[cfg(target_os = "linux")]
    pub fn start_transparent(
        self,
        sockets: impl Fn(crate::transparent::SocketRequest) -> io::Result<std::os::fd::OwnedFd>
        + Send
        + Sync
        + 'static,
    ) -> Result<Proxy, Error> {
        let inside = crate::transparent::Netns::new(sockets);
        let opened = crate::transparent::open(&self.proxy.shared.dialer.rules, inside)?;
        Ok(self.serve(opened))
    }

    fn serve(self, opened: Opened) -> Proxy {
        // The thread does nothing but wait for this.
        let _ = self.work.send(opened);
        self.proxy
    }
}

/// A running proxy. Dropping it closes every listener and connection at once.
pub struct Proxy {
    shared: Arc<Shared>,
    to_acceptor: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Proxy {
    /// The settings for a proxy that enforces `egress`.
    pub fn builder(egress: Egress) -> Builder {
        Builder { dialer: Dialer::new(egress), reporter: Reporter::default(), inspector: None }
    }

    /// Changes the rules for hosts by name. When this returns, new connections follow them, and the
    /// open ones that they deny are cut.
    pub fn change_rules<T>(&mut self, change: impl FnOnce(&mut Egress) -> T) -> T {
        let Shared { dialer, tunnels, .. } = &*self.shared;
        let result = dialer.rules.change(change);
        // It only fails once the proxy has ended.
        let _ =
            self.to_acceptor.write_all(&[0]).and_then(|()| self.to_acceptor.read_exact(&mut [0]));
        tunnels.cut_denied(&dialer.rules.current());
        result
    }

    /// What has been denied or has failed so far. It then starts afresh: what happens again is reported again.
    pub fn take_summary(&self) -> Summary {
        self.shared.reporter.take_summary()
    }

    /// Ends the proxy after the sandbox has ended. Bytes that the sandbox sent and that are still
    /// on their way get up to a second to leave; if that is not enough, a failure says so.
    pub fn finish(mut self) -> Summary {
        self.close_listeners();
        if self.shared.undelivered.wait_for_zero(GRACE) > 0 {
            self.shared.reporter.fail(&setup_error(
                "the run ended before a host had taken all that was sent to it".to_owned(),
                "make the command wait for the host's answer before it exits",
            ));
        }
        self.take_summary()
    }

    fn close_listeners(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.shared.closing.raise();
            // A panic there came from a callback, and has been printed.
            let _ = thread.join();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.stop.raise();
        self.close_listeners();
        self.shared.inspector.iter().for_each(|inspector| inspector.stop());
        self.shared.connections.wait_for_zero(GRACE);
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("egress", &self.shared.dialer.rules.current())
            .finish_non_exhaustive()
    }
}
