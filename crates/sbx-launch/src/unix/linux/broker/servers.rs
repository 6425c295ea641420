//! The servers that the command may reach: its own, and the Unix sockets that were granted.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::Permissions;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::Pid;
use socket2::{Domain, SockAddr, Socket, Type};

use super::call::HANDLE;
use super::held::{self, Copy};
use crate::unix::sys::mount::path_of;

/// An address that is free for anyone once its socket is closed.
enum Name {
    Tcp {
        address: SocketAddr,
        takes_ipv4: bool,
    },
    /// Each type of socket has names of its own.
    Abstract(Type, Vec<u8>),
}

pub(super) struct Servers {
    /// Socket files, by device and inode. The handle keeps that number from being used again.
    files: HashMap<(u64, u64), OwnedFd>,
    names: HashMap<u64, Name>,
    /// Lists the sockets of `names` for as long as they are open, without keeping them so, and
    /// reports those that have stopped listening.
    open: Epoll,
    count: u64,
}

impl Servers {
    pub(super) fn new(granted: &[OsString]) -> io::Result<Self> {
        let handles = granted.iter().flat_map(|path| open(&**path, HANDLE, Mode::empty()));
        let files = handles.filter_map(|file| Some((identity(&file).ok()?, file))).collect();
        let open = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Self { files, names: HashMap::new(), open, count: 0 })
    }

    /// Notes a socket that the broker has just made listen.
    pub(super) fn add(&mut self, Copy { socket, place, .. }: &Copy) -> io::Result<()> {
        let local = socket.local_addr()?;
        let name = match (local.as_socket(), local.as_abstract_namespace(), place) {
            (Some(address), ..) => {
                Name::Tcp { address, takes_ipv4: address.is_ipv4() || !socket.only_v6()? }
            }
            (_, Some(name), _) => Name::Abstract(socket.r#type()?, name.into()),
            (.., Some((folder, name))) => return self.add_file(socket, folder, name),
            _ => return Ok(()),
        };
        self.count += 1;
        // Every name that is kept has an open socket, so the command's limits bound them.
        if self.count.is_multiple_of(64) {
            self.forget_closed();
        }
        self.open.add(socket, EpollEvent::new(EpollFlags::EPOLLONESHOT, self.count))?;
        self.names.insert(self.count, name);
        Ok(())
    }

    /// The command could have put another socket under that name. A connection tells: its peer is
    /// whoever called `listen`.
    fn add_file(&mut self, server: &Socket, folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
        let file = openat(folder, name, HANDLE | OFlag::O_NOFOLLOW, Mode::empty())?;
        let probe = Socket::new(Domain::UNIX, server.r#type()?.nonblocking(), None)?;
        // Some servers bind with no permissions at all, and give them afterwards.
        let (path, mode) = (path_of(&file), fstat(&file)?.st_mode);
        let is_closed = mode & (libc::S_IFMT | libc::S_IWUSR) == libc::S_IFSOCK;
        let set_mode = |mode| match is_closed {
            true => std::fs::set_permissions(&path, Permissions::from_mode(mode)),
            false => Ok(()),
        };
        set_mode(mode | libc::S_IWUSR)?;
        probe.connect(&SockAddr::unix(&path)?).and(set_mode(mode))?;
        if getsockopt(&probe, PeerCredentials)?.pid() != Pid::this().as_raw() {
            return Err(Errno::EACCES.into());
        }
        drop(server.accept());
        self.files.retain(|_, file| fstat(file).is_ok_and(|found| found.st_nlink > 0));
        if self.files.len() >= held::capacity() {
            return Err(Errno::ENFILE.into());
        }
        self.files.insert(identity(&file)?, file);
        Ok(())
    }

    pub(super) fn has_file(&self, file: &OwnedFd) -> bool {
        identity(file).is_ok_and(|it| self.files.contains_key(&it))
    }

    pub(super) fn has_abstract(&mut self, kind: Type, wanted: &[u8]) -> bool {
        self.has(|name| matches!(name, Name::Abstract(own, name) if *own == kind && name == wanted))
    }

    /// Whether a connection to `wanted` would arrive at one of the command's servers. No other can
    /// listen there too, since the filter keeps `SO_REUSEPORT` off.
    pub(super) fn has_tcp(&mut self, wanted: SocketAddr) -> bool {
        self.has(|name| {
            let &Name::Tcp { address, takes_ipv4 } = name else { return false };
            let covers = match address.ip().to_canonical() {
                IpAddr::V4(any) if any.is_unspecified() => wanted.is_ipv4(),
                IpAddr::V6(any) if any.is_unspecified() => wanted.is_ipv6() || takes_ipv4,
                own => own == wanted.ip(),
            };
            covers && address.port() == wanted.port()
        })
    }

    fn has(&mut self, matches: impl Fn(&Name) -> bool) -> bool {
        self.names.values().any(&matches)
            && self.forget_closed()
            && self.names.values().any(matches)
    }

    /// Gives whether that worked.
    fn forget_closed(&mut self) -> bool {
        let mut events = [EpollEvent::empty()];
        while self.open.wait(&mut events, EpollTimeout::ZERO) == Ok(1) {
            self.names.remove(&events[0].data());
        }
        let listing = format!("/proc/self/fdinfo/{}", self.open.0.as_raw_fd());
        let Ok(listing) = std::fs::read_to_string(listing) else { return false };
        let keys = listing.split("data:").skip(1).filter_map(|it| it.split_whitespace().next());
        let keys = keys.flat_map(|key| u64::from_str_radix(key, 16));
        self.names = keys.filter_map(|key| self.names.remove_entry(&key)).collect();
        true
    }
}

fn identity(file: &OwnedFd) -> nix::Result<(u64, u64)> {
    fstat(file).map(|found| (found.st_dev, found.st_ino))
}
