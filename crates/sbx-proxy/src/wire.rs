//! Blocking-style I/O on non-blocking sockets, which ends when the proxy stops.

use std::io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::{Domain, SockRef, Socket, Type};

use crate::parse::Parsed;

/// The most that is buffered of a request head or a TLS hello.
const MAX_MESSAGE: usize = 64 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The head start of one address over the next, as RFC 8305 recommends.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub(crate) type Interest<'a> = (BorrowedFd<'a>, PollFlags);

/// A flag that wakes every thread waiting on it. It stays raised.
pub(crate) struct Signal(PipeReader, PipeWriter);

impl Signal {
    pub(crate) fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self(reader, writer))
    }

    pub(crate) fn raise(&self) {
        // Cannot fail: the pipe has room, and its reader is open.
        let _ = (&self.1).write(&[0]);
    }

    /// The index of the first ready interest, or `None` on timeout. An error once raised.
    pub(crate) fn wait(
        &self,
        interests: &[Interest<'_>],
        timeout: Option<Duration>,
    ) -> io::Result<Option<usize>> {
        Ok(self.wait_all(interests, timeout)?.iter().position(|&ready| ready))
    }

    /// Which interests are ready. An error once raised.
    pub(crate) fn wait_all(
        &self,
        interests: &[Interest<'_>],
        timeout: Option<Duration>,
    ) -> io::Result<Vec<bool>> {
        let own = [(self.0.as_fd(), PollFlags::POLLIN)];
        let mut polled: Vec<_> =
            own.iter().chain(interests).map(|&(fd, flags)| PollFd::new(fd, flags)).collect();
        let timeout = timeout
            .map_or(PollTimeout::NONE, |timeout| timeout.try_into().unwrap_or(PollTimeout::MAX));
        while let Err(errno) = poll(&mut polled, timeout) {
            if errno != Errno::EINTR {
                return Err(errno.into());
            }
        }
        let mut ready = polled.iter().map(|fd| fd.any().unwrap_or(true));
        match ready.next() {
            Some(false) => Ok(ready.collect()),
            _ => Err(io::Error::other("the sandbox has ended")),
        }
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.wait(&[], Some(Duration::ZERO)).is_err()
    }
}

/// One exchange on a socket, which must complete within the handshake timeout.
pub(crate) struct Wire<'a> {
    socket: &'a TcpStream,
    stop: &'a Signal,
    deadline: Instant,
}

impl<'a> Wire<'a> {
    pub(crate) fn new(socket: &'a TcpStream, stop: &'a Signal) -> Self {
        Self { socket, stop, deadline: Instant::now() + HANDSHAKE_TIMEOUT }
    }

    fn retry<T>(&self, flags: PollFlags, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match call() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            let left = self.deadline.saturating_duration_since(Instant::now());
            self.stop
                .wait(&[(self.socket.as_fd(), flags)], Some(left))?
                .ok_or(ErrorKind::TimedOut)?;
        }
    }

    fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.retry(PollFlags::POLLIN, || self.socket.peek(buffer))? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            length => Ok(length),
        }
    }

    /// The next byte, left unread.
    pub(crate) fn next_byte(&self) -> io::Result<u8> {
        let mut byte = [0];
        self.peek(&mut byte).map(|_| byte[0])
    }

    /// Reads one message and not a byte more. Returns it with the bytes it was parsed from.
    pub(crate) fn read<T>(&self, parse: impl Fn(&[u8]) -> Parsed<T>) -> io::Result<(T, Vec<u8>)> {
        let mut socket = self.socket;
        let mut bytes = Vec::new();
        while bytes.len() < MAX_MESSAGE {
            let start = bytes.len();
            bytes.resize(start + 2048, 0);
            let peeked = self.peek(&mut bytes[start..])?;
            bytes.truncate(start + peeked);
            let parsed = parse(&bytes);
            if let Ok((_, length)) = &parsed {
                bytes.truncate(*length);
            }
            socket.read_exact(bytes.get_mut(start..).unwrap_or_default())?;
            match parsed {
                Ok((message, _)) => return Ok((message, bytes)),
                Err(crate::parse::Fault::Incomplete) => {}
                Err(crate::parse::Fault::Malformed) => break,
            }
        }
        Err(io::Error::new(ErrorKind::InvalidData, "the message is malformed or too long"))
    }

    pub(crate) fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let mut socket = self.socket;
        while !bytes.is_empty() {
            bytes = &bytes[self.retry(PollFlags::POLLOUT, || socket.write(bytes))?..];
        }
        Ok(())
    }

    /// Sends a last message, then discards input: closing with input unread would reset the
    /// connection, and the peer could lose the message.
    pub(crate) fn write_last(&self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes)?;
        let mut socket = self.socket;
        socket.shutdown(std::net::Shutdown::Write)?;
        let mut unread = [0; 4096];
        while self.retry(PollFlags::POLLIN, || socket.read(&mut unread))? > 0
            && Instant::now() < self.deadline
            && !self.stop.is_raised()
        {}
        Ok(())
    }
}

/// Makes closing the socket reset the connection, so that the peer cannot take it for a clean end.
pub(crate) fn reset_on_close(socket: &TcpStream) {
    let _ = SockRef::from(socket).set_linger(Some(Duration::ZERO));
}

/// Makes TCP sockets in one network: the host's or the sandbox's.
pub(crate) type TcpSockets<'a> = &'a dyn Fn(Domain) -> io::Result<Socket>;

pub(crate) fn host_socket(domain: Domain) -> io::Result<Socket> {
    Socket::new(domain, Type::STREAM, None)
}

/// Connects to whichever address answers first, so that a dead address family costs little.
pub(crate) fn connect(
    sockets: TcpSockets<'_>,
    addresses: &[SocketAddr],
    stop: &Signal,
) -> io::Result<TcpStream> {
    let mut untried = addresses.iter();
    let mut attempts: Vec<Socket> = Vec::new();
    let mut first_error = None;
    loop {
        if let Some(&address) = untried.next() {
            match begin_connect(sockets, address) {
                Ok(socket) => attempts.push(socket),
                Err(error) => {
                    first_error.get_or_insert(error);
                    continue;
                }
            }
        }
        if attempts.is_empty() {
            return Err(first_error.unwrap_or_else(|| io::Error::other("it has no address")));
        }
        let last = untried.len() == 0;
        let interests: Vec<_> = attempts.iter().map(|s| (s.as_fd(), PollFlags::POLLOUT)).collect();
        match stop.wait(&interests, Some(if last { CONNECT_TIMEOUT } else { ATTEMPT_DELAY }))? {
            Some(index) => {
                let socket = attempts.swap_remove(index);
                let Some(error) = socket.take_error()? else { return Ok(socket.into()) };
                first_error.get_or_insert(error);
            }
            None if last => return Err(ErrorKind::TimedOut.into()),
            None => {}
        }
    }
}

fn begin_connect(sockets: TcpSockets<'_>, address: SocketAddr) -> io::Result<Socket> {
    let socket = sockets(Domain::for_address(address))?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    socket.set_keepalive(true)?;
    match socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(Errno::EINPROGRESS as i32) => Err(error),
        _ => Ok(socket),
    }
}

pub(crate) fn listen(sockets: TcpSockets<'_>, address: SocketAddr) -> io::Result<Socket> {
    let socket = sockets(Domain::for_address(address))?;
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(4096)?;
    Ok(socket)
}

/// A port of `localhost` in both families, IPv4 first.
pub(crate) fn localhost(port: u16) -> [SocketAddr; 2] {
    [(std::net::Ipv4Addr::LOCALHOST, port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()]
}
