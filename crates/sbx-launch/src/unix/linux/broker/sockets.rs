//! `socket`, `bind`, `listen`, `connect` and `sendto`.

use std::io::{self, PipeWriter};
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::stat::{fstat, fstatat};
use socket2::{Domain, SockAddr, Socket, Type};

use super::call::{Answer, Call};
use super::held::{Descriptor, Held, Inode, State};
use super::refusals::Refusals;
use super::servers::Servers;
use super::{address, loopback};
use crate::setup::{Reach, Refusal, SocketRules};
use crate::unix::sys::mount::path_of;

/// The bits of a socket's type that are not flags.
const TYPE: i32 = 0xf;
const DONE: Answer = Answer::Value(0);

pub(super) struct Sockets {
    rules: SocketRules,
    held: Held,
    servers: Servers,
    /// Reports the sockets whose connection has been made, or has failed.
    connecting: Epoll,
    refusals: Refusals,
}

impl Sockets {
    pub(super) fn new(rules: SocketRules, refusals: Option<PipeWriter>) -> io::Result<Self> {
        Ok(Self {
            servers: Servers::new(&rules.granted)?,
            rules,
            held: Held::default(),
            connecting: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            refusals: Refusals::new(refusals),
        })
    }

    /// The filter has checked the family, the type and the protocol.
    pub(super) fn create(&mut self, call: &Call) -> io::Result<Answer> {
        let (domain, kind) = (Domain::from(call.int(0)), call.int(1));
        self.held.make_room()?;
        let socket = Socket::new(domain, kind.into(), Some(call.int(2).into()))?;
        let is_local =
            domain != Domain::UNIX && matches!(self.rules.network, Reach::Loopback { .. });
        if is_local {
            loopback::tie(&socket)?;
        }
        let is_mute = (is_local || domain == Domain::UNIX)
            && ![libc::SOCK_STREAM, libc::SOCK_SEQPACKET].contains(&(kind & TYPE));
        if is_mute {
            loopback::mute(&socket)?;
        }
        let number = call.answer_with(&socket, kind)?;
        if !is_mute {
            self.held.insert(socket, Descriptor(call.thread(), number))?;
        } else if is_local {
            self.held.release(fstat(&socket)?.st_ino, State::Mute);
        }
        Ok(Answer::Value(number.into()))
    }

    /// The kernel binds, under the command's own rules. That alone reaches nobody.
    pub(super) fn bind(&mut self, call: &Call) -> io::Result<Answer> {
        let (Ok(inode), Ok(wanted)) = (self.held.identify(call), address::of(call, 1)) else {
            return Ok(Answer::Continue);
        };
        // It has a port, and would get nothing on another either.
        if self.held.is(inode, State::Mute) {
            return Ok(DONE);
        }
        let port = |address: &SockAddr| address.as_socket().map(|it| it.port());
        self.held.vacate(|it| *it == wanted || port(it).is_some() && port(it) == port(&wanted));
        if let Some(copy) = self.held.get(inode) {
            copy.is_bound = true;
            copy.place =
                address::path(&wanted).and_then(|it| free_place(call, it)).or(copy.place.take());
        }
        Ok(Answer::Continue)
    }

    pub(super) fn listen(&mut self, call: &Call) -> io::Result<Answer> {
        let inode = self.held.identify(call)?;
        // The kernel is not asked again, since it would revive a server that has been shut down,
        // perhaps on another port than the one that is noted.
        if self.held.is(inode, State::Listening) {
            return Ok(DONE);
        }
        let copy = self.held.get(inode).ok_or(Errno::EINVAL)?;
        if let Reach::Loopback { served, .. } = &self.rules.network
            && copy.socket.domain()? != Domain::UNIX
        {
            let port = loopback::fix_port(copy)?;
            if served.as_ref().is_some_and(|ports| !ports.contains(&port)) {
                return Err(Errno::EACCES.into());
            }
        }
        copy.socket.listen(call.int(1))?;
        match self.held.release(inode, State::Listening).map(|copy| self.servers.add(&copy)) {
            // Its file has gone, so nobody can find it.
            Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => Ok(DONE),
            added => added.transpose().map(|_| DONE),
        }
    }

    pub(super) fn connect(&mut self, call: &Call) -> io::Result<Answer> {
        let inode = self.held.identify(call)?;
        let Some(copy) = self.held.get(inode) else {
            return match self.held.is(inode, State::Connected) {
                // A signal has restarted the call, or the caller asks how it went.
                true => Ok(DONE),
                false if self.rules.is_backed => Ok(Answer::Continue),
                false => Err(Errno::EACCES.into()),
            };
        };
        let (domain, kind) = (copy.socket.domain()?, copy.socket.r#type()?);
        let asked = address::of(call, 1)?;
        let (address, _file) = match asked.as_socket() {
            _ if domain == Domain::UNIX => self.admit_unix(call, asked, kind)?,
            _ if !matches!(self.rules.network, Reach::Loopback { .. }) => (asked, None),
            Some(asked) => (self.admit_tcp(asked)?, None),
            None => return Err(Errno::EAFNOSUPPORT.into()),
        };
        self.dial(call, inode, &address, kind)
    }

    /// Gives the address to connect to, and the handle that it leads through.
    fn admit_unix(
        &mut self,
        call: &Call,
        asked: SockAddr,
        kind: Type,
    ) -> io::Result<(SockAddr, Option<OwnedFd>)> {
        let Some(path) = address::path(&asked) else {
            let name = asked.as_abstract_namespace().ok_or(Errno::EINVAL)?;
            let is_own =
                self.rules.network == Reach::Namespace || self.servers.has_abstract(kind, name);
            return if is_own { Ok((asked, None)) } else { Err(Errno::ECONNREFUSED.into()) };
        };
        let file = call.resolve(path)?;
        if self.servers.has_file(&file) {
            return Ok((SockAddr::unix(path_of(&file))?, Some(file)));
        }
        // A server removes the socket of an earlier run only if it is told that nobody listens.
        // A datagram socket cannot connect to a stream, and is told which of the two it is.
        let probe = Socket::new(Domain::UNIX, Type::DGRAM, None)?;
        let probed = probe.connect(&SockAddr::unix(path_of(&file))?);
        match probed.map_err(|error| error.kind()) {
            Err(io::ErrorKind::ConnectionRefused) => return Err(Errno::ECONNREFUSED.into()),
            // No grant would help.
            Err(io::ErrorKind::PermissionDenied) => {}
            _ => {
                let real = std::fs::read_link(path_of(&file))?;
                self.refusals.tell(Refusal::Unix(real.to_string_lossy().into()));
            }
        }
        Err(Errno::EACCES.into())
    }

    /// Only notes the address. It is the kernel that keeps a mute socket from sending.
    pub(super) fn send_to(&mut self, call: &Call) -> Answer {
        if self.held.identify(call).is_ok_and(|inode| self.held.is(inode, State::Mute))
            && let Some(asked) = address::of(call, 4).ok().and_then(|it| it.as_socket())
        {
            self.refusals.tell(Refusal::Udp(address::destination(asked)));
        }
        Answer::Continue
    }

    /// Refuses with the errors of an empty network namespace.
    fn admit_tcp(&mut self, asked: SocketAddr) -> io::Result<SockAddr> {
        let wanted = address::destination(asked);
        let is_granted = matches!(&self.rules.network, Reach::Loopback { on_host, .. } if on_host.contains(&wanted));
        let is_local = wanted.ip().is_loopback();
        if is_local && (is_granted || self.servers.has_tcp(wanted)) {
            return Ok(address::spelled(wanted, asked));
        }
        self.refusals.tell(Refusal::Tcp(wanted));
        Err(if is_local { Errno::ECONNREFUSED } else { Errno::ENETUNREACH }.into())
    }

    fn dial(&mut self, call: &Call, inode: Inode, to: &SockAddr, kind: Type) -> io::Result<Answer> {
        let copy = self.held.get(inode).ok_or(Errno::EBADF)?;
        copy.has_dialled = true;
        let socket = &copy.socket;
        let is_blocking = !socket.nonblocking()?;
        socket.set_nonblocking(true)?;
        let result = socket.connect(to);
        socket.set_nonblocking(!is_blocking)?;

        let errno = result.as_ref().err().and_then(io::Error::raw_os_error).map(Errno::from_raw);
        let is_pending = matches!(errno, Some(Errno::EINPROGRESS | Errno::EALREADY | Errno::EINTR));
        // A datagram socket may be connected again.
        if kind != Type::DGRAM && (result.is_ok() || is_pending && socket.peer_addr().is_ok()) {
            self.held.release(inode, State::Connected);
            return if is_blocking { Ok(DONE) } else { result.map(|()| DONE) };
        }
        if is_pending {
            let mut event = EpollEvent::new(EpollFlags::EPOLLOUT | EpollFlags::EPOLLONESHOT, inode);
            self.connecting
                .add(socket, event)
                .or_else(|_| self.connecting.modify(socket, &mut event))?;
        }
        // A Unix server's queue is full.
        let must_wait = is_blocking && (is_pending || to.is_unix() && errno == Some(Errno::EAGAIN));
        match socket.write_timeout()? {
            // To the caller, one that a signal has restarted is still the first.
            _ if !must_wait && is_pending => Err(Errno::EINPROGRESS.into()),
            _ if !must_wait => result.map(|()| DONE),
            Some(timeout) if call.began.elapsed() >= timeout => {
                Err(if is_pending { Errno::EINPROGRESS } else { Errno::EAGAIN }.into())
            }
            _ => Ok(Answer::Later),
        }
    }

    /// When to [`settle`](Self::settle) at the latest.
    pub(super) fn next_check(&self) -> Option<Instant> {
        self.held.next_sweep()
    }

    /// Lets go of the sockets that have been connected or closed meanwhile.
    pub(super) fn settle(&mut self) {
        self.held.sweep_if_due();
        let mut events = [EpollEvent::empty(); 64];
        let count = self.connecting.wait(&mut events, EpollTimeout::ZERO).unwrap_or_default();
        for inode in events[..count].iter().map(EpollEvent::data) {
            if self.held.get(inode).is_some_and(|copy| copy.socket.peer_addr().is_ok()) {
                self.held.release(inode, State::Connected);
            }
        }
    }
}

impl AsFd for Sockets {
    /// Becomes readable when there is something to [`settle`](Self::settle).
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connecting.0.as_fd()
    }
}

/// The folder and the name of `path`, unless something is there.
fn free_place(call: &Call, path: &Path) -> Option<(OwnedFd, std::ffi::OsString)> {
    let (folder, name) = path.parent().zip(path.file_name())?;
    let folder = call.resolve(&Path::new(".").join(folder)).ok()?;
    let is_free = fstatat(&folder, name, AtFlags::AT_SYMLINK_NOFOLLOW).err() == Some(Errno::ENOENT);
    is_free.then(|| (folder, name.into()))
}

/// A pair of datagram sockets could send to any address. A pair of packet sockets keeps the bounds
/// of messages just as well, and cannot.
pub(super) fn create_pair(call: &Call) -> io::Result<Answer> {
    let kind = call.int(1) & !TYPE | libc::SOCK_SEQPACKET;
    let (first, second) = Socket::pair(call.int(0).into(), kind.into(), Some(call.int(2).into()))?;
    let numbers = [call.give(first, kind)?, call.give(second, kind)?];
    call.write(call.arg(3), numbers.map(i32::to_ne_bytes).as_flattened())?;
    Ok(DONE)
}
