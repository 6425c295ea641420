//! The one thread that relays every open connection.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};

use crate::latch::Latch;
use crate::relay::{Progress, Relay};
use crate::sync::{self, WaitGuard, lock};

const STOP: Token = Token(0);
const ARRIVAL: Token = Token(1);

pub(crate) struct Connection {
    pub(crate) relay: Relay,
    /// Dropped once all that the sandbox sent has left.
    pub(crate) undelivered: Option<WaitGuard>,
    pub(crate) _open: Arc<WaitGuard>,
}

/// Its thread starts with the first connection, and ends when the proxy stops.
#[derive(Default)]
pub(crate) struct Pump(Mutex<Option<(mpsc::Sender<Connection>, Waker)>>);

impl Pump {
    pub(crate) fn add(&self, connection: Connection, stop: &Arc<Latch>) -> io::Result<()> {
        let mut started = lock(&self.0);
        let (arrivals, waker) = match &mut *started {
            Some(started) => started,
            None => started.insert(start(Arc::clone(stop))?),
        };
        arrivals.send(connection).or(Err(io::ErrorKind::BrokenPipe))?;
        waker.wake()
    }
}

fn start(stop: Arc<Latch>) -> io::Result<(mpsc::Sender<Connection>, Waker)> {
    let (poll, (sender, arrivals)) = (Poll::new()?, mpsc::channel());
    poll.registry().register(&mut SourceFd(&stop.as_fd().as_raw_fd()), STOP, Interest::READABLE)?;
    let waker = Waker::new(poll.registry(), ARRIVAL)?;
    sync::spawn(move || drop(run(poll, &arrivals, &stop))).map(|()| (sender, waker))
}

fn run(mut poll: Poll, arrivals: &mpsc::Receiver<Connection>, stop: &Arc<Latch>) -> io::Result<()> {
    let (mut open, mut ready) = (BTreeMap::new(), BTreeSet::new());
    let (mut events, mut tokens) = (Events::with_capacity(256), (ARRIVAL.0 + 1..).map(Token));
    loop {
        match poll.poll(&mut events, (!ready.is_empty()).then_some(Duration::ZERO)) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            polled => polled?,
        }
        ready.extend(events.iter().map(|event| event.token()));
        if ready.contains(&STOP) {
            return Ok(());
        }
        for (connection, token) in arrivals.try_iter().zip(&mut tokens) {
            let both = Interest::READABLE | Interest::WRITABLE;
            let register = |fd| poll.registry().register(&mut SourceFd(&fd), token, both);
            if connection.relay.sockets().into_iter().try_for_each(register).is_ok() {
                open.insert(token, connection);
            }
        }
        // The kernel tells of each change once, so what could go on stays ready.
        ready.retain(|token| {
            let Some(connection) = open.get_mut(token) else { return false };
            let progress = connection.relay.advance();
            connection.undelivered.take_if(|_| connection.relay.has_delivered());
            match progress {
                Progress::Busy | Progress::Waiting => {}
                Progress::Done => drop(open.remove(token)),
                Progress::Broken => open.remove(token).into_iter().for_each(|it| close(it, stop)),
            }
            progress == Progress::Busy
        });
    }
}

/// Closes a broken connection once its other end has what was on the way there.
fn close(connection: Connection, stop: &Arc<Latch>) {
    const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);
    if !connection.relay.flush(stop, Duration::ZERO) {
        let stop = Arc::clone(stop);
        let _ = sync::spawn(move || {
            connection.relay.flush(&stop, FLUSH_TIMEOUT);
            drop(connection);
        });
    }
}
