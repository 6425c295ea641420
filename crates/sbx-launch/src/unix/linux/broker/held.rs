//! The broker's copies of the command's sockets.
//!
//! Docker's default profile forbids taking a descriptor from another process. So the broker makes
//! each socket, and keeps a copy until it is connected or listens. It is not told of `close`, and
//! looks for abandoned copies when they are many or in the way.

use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::stat;
use nix::unistd::Pid;
use socket2::{SockAddr, Socket};

use super::call::Call;

/// So many of the newest copies are kept in any case, since a socket may be on its way to another
/// process.
const SPARED: usize = 64;
const REMEMBERED: usize = 1024;

/// A socket, by its inode number.
pub(super) type Inode = u64;

pub(super) struct Copy {
    pub(super) socket: Socket,
    /// Where the command had it when it was last seen.
    pub(super) holder: Descriptor,
    pub(super) is_bound: bool,
    pub(super) has_dialled: bool,
    /// The folder in which it was to be bound, and a name that was free there.
    pub(super) place: Option<(OwnedFd, OsString)>,
}

#[derive(Clone, Copy)]
pub(super) struct Descriptor(pub(super) Pid, pub(super) i32);

impl Descriptor {
    fn inode(self) -> nix::Result<Inode> {
        match stat(format!("/proc/{}/fd/{}", self.0, self.1).as_str()) {
            Ok(found) if found.st_mode & libc::S_IFMT == libc::S_IFSOCK => Ok(found.st_ino),
            Ok(_) => Err(Errno::ENOTSOCK),
            Err(Errno::ENOENT) => Err(Errno::EBADF),
            Err(errno) => Err(errno),
        }
    }
}

#[derive(Default)]
pub(super) struct Held {
    copies: HashMap<Inode, Copy>,
    /// Those that were made last, oldest first.
    newest: VecDeque<Inode>,
    /// Those that have been connected lately.
    connected: VecDeque<Inode>,
    after_sweep: usize,
}

/// How many entries one of the broker's tables may have. Init needs the other descriptors to end
/// the sandbox.
pub(super) fn capacity() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| (soft / 4).min(8192) as usize)
}

impl Held {
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        let capacity = capacity();
        if self.copies.len() >= (2 * self.after_sweep.max(SPARED)).min(capacity) {
            let newest = &self.newest;
            let is_spared = |inode| capacity > 2 * SPARED && newest.contains(&inode);
            self.copies.retain(|&inode, it| is_spared(inode) || it.holder.inode() == Ok(inode));
            self.after_sweep = self.copies.len();
        }
        if self.copies.len() < capacity { Ok(()) } else { Err(Errno::ENFILE.into()) }
    }

    pub(super) fn insert(&mut self, socket: Socket, holder: Descriptor) -> io::Result<()> {
        let inode = nix::sys::stat::fstat(&socket)?.st_ino;
        self.copies.insert(
            inode,
            Copy { socket, holder, is_bound: false, has_dialled: false, place: None },
        );
        push_bounded(&mut self.newest, inode, SPARED);
        Ok(())
    }

    /// The socket that is the first argument of `call`.
    pub(super) fn identify(&mut self, call: &Call) -> io::Result<Inode> {
        let holder = Descriptor(call.thread(), call.int(0));
        let inode = holder.inode()?;
        call.confirm()?;
        self.copies.entry(inode).and_modify(|copy| copy.holder = holder);
        Ok(inode)
    }

    pub(super) fn get(&mut self, inode: Inode) -> Option<&mut Copy> {
        self.copies.get_mut(&inode)
    }

    /// Lets go of a socket, so that the command's `close` is the last.
    pub(super) fn take(&mut self, inode: Inode) -> Option<Copy> {
        self.copies.remove(&inode)
    }

    pub(super) fn note_connected(&mut self, inode: Inode) {
        self.take(inode);
        push_bounded(&mut self.connected, inode, REMEMBERED);
    }

    pub(super) fn has_connected(&self, inode: Inode) -> bool {
        self.connected.contains(&inode)
    }

    /// Lets go of the abandoned sockets whose address `is_wanted`. Programs find a free port by
    /// binding one and closing it.
    pub(super) fn vacate(&mut self, is_wanted: impl Fn(&SockAddr) -> bool) {
        self.copies.retain(|&inode, copy| {
            let is_in_the_way =
                copy.is_bound && copy.socket.local_addr().is_ok_and(|it| is_wanted(&it));
            !is_in_the_way || copy.holder.inode() == Ok(inode)
        });
    }
}

fn push_bounded(queue: &mut VecDeque<Inode>, inode: Inode, most: usize) {
    if queue.len() == most {
        queue.pop_front();
    }
    queue.push_back(inode);
}
