//! The thread that accepts connections.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Once};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use socket2::Socket;

use crate::report::setup_error;
use crate::session::Session;
use crate::shared::Shared;
use crate::sockets::reset_on_close;
use crate::sync;

const MAX_CONNECTIONS: usize = 4096;
/// Up to this many sockets fit within the lowest usual descriptor limit, the 256 of macOS.
const FEW_SOCKETS: usize = 32;
const ACCEPT_BATCH: usize = 64;

pub(crate) type Handler = Arc<dyn Fn(&mut Session<'_>) -> io::Result<()> + Send + Sync>;

pub(crate) struct Listener {
    pub(crate) socket: Socket,
    pub(crate) handler: Handler,
}

/// Datagram work that runs on the accepting thread.
pub(crate) trait Service: Send {
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;
    /// Handles what has arrived, without blocking. May open listeners.
    fn serve(&mut self, shared: &Shared, listeners: &mut Vec<Listener>);
    /// Lets connections arrive that the rules allow now.
    fn follow_rules(&mut self, shared: &Shared, listeners: &mut Vec<Listener>);
    /// Reports what is still unreported.
    fn finish(&mut self, shared: &Shared);
}

/// What a proxy serves.
pub(crate) type Opened = (Vec<Listener>, Option<Box<dyn Service>>);

/// A byte on `from_owner` says that the rules have changed, and is sent back once they apply.
pub(crate) fn run(
    shared: &Arc<Shared>,
    mut from_owner: &UnixStream,
    mut listeners: Vec<Listener>,
    mut service: Option<Box<dyn Service>>,
) {
    loop {
        let sockets = listeners.iter().map(|listener| listener.socket.as_fd());
        let descriptors = sockets.chain(service.iter().flat_map(|service| service.descriptors()));
        let interests: Vec<_> =
            descriptors.chain([from_owner.as_fd()]).map(|fd| (fd, PollFlags::POLLIN)).collect();
        let Ok(mut ready) = shared.closing.wait_all(&interests, None) else { break };
        let has_changed = ready.pop() == Some(true);
        let (accepting, serving) = ready.split_at(listeners.len());
        for (listener, _) in listeners.iter().zip(accepting).filter(|(_, ready)| **ready) {
            accept(shared, listener, ACCEPT_BATCH);
        }
        if let Some(service) = service.as_mut().filter(|_| serving.contains(&true)) {
            service.serve(shared, &mut listeners);
            raise_fd_limit(listeners.len());
        }
        if has_changed && from_owner.read_exact(&mut [0]).is_ok() {
            service.iter_mut().for_each(|service| service.follow_rules(shared, &mut listeners));
            let _ = from_owner.write_all(&[0]);
        }
    }
    if !shared.stop.is_raised() {
        // A command may connect, send and exit before its connection is accepted.
        listeners.iter().for_each(|listener| accept(shared, listener, MAX_CONNECTIONS));
        service.iter_mut().for_each(|service| service.finish(shared));
    }
}

fn accept(shared: &Arc<Shared>, listener: &Listener, at_most: usize) {
    for _ in 0..at_most {
        let accepted = listener.socket.accept();
        match accepted.and_then(|(client, _)| spawn(shared, client.into(), &listener.handler)) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                shared.reporter.fail(&setup_error(
                    format!("cannot take another connection: {error}"),
                    "open fewer connections at once, or raise the limits of `ulimit -n` and `-u`",
                ));
                // The listener may stay readable: do not spin.
                let _ = shared.closing.wait(&[], Some(Duration::from_millis(20)));
                return;
            }
        }
    }
}

fn spawn(shared: &Arc<Shared>, client: TcpStream, handler: &Handler) -> io::Result<()> {
    let open = shared.connections.get();
    if open >= MAX_CONNECTIONS {
        reset_on_close(&client);
        return Err(io::Error::other(format!("{MAX_CONNECTIONS} are open")));
    }
    raise_fd_limit(open);
    // macOS refuses options on a socket that its peer has already reset.
    let _ = client.set_nodelay(true);
    client.set_nonblocking(true)?;
    let (connection, undelivered) =
        (Arc::new(shared.connections.enter()), shared.undelivered.enter());
    let (shared, handler) = (Arc::clone(shared), Arc::clone(handler));
    sync::spawn(move || {
        if handler(&mut Session::new(&shared, &client, &connection, undelivered)).is_err() {
            reset_on_close(&client);
        }
        drop((client, handler, shared));
        drop(connection);
    })
}

/// Raises the descriptor limit, but only once it matters: processes started later inherit it.
pub(crate) fn raise_fd_limit(sockets: usize) {
    static RAISE: Once = Once::new();
    if sockets < FEW_SOCKETS {
        return;
    }
    RAISE.call_once(|| {
        let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return };
        // macOS refuses more than 10,240 whatever its hard limit says.
        let wanted = [65_536, 10_240].map(|limit| hard.min(limit));
        let _ = wanted
            .iter()
            .any(|&limit| limit <= soft || setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_ok());
    });
}
