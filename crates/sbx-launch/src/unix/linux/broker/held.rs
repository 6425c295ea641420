//! The broker's copies of the command's sockets.
//!
//! Docker's default profile forbids taking a descriptor from another process. So the broker makes
//! each socket, and keeps a copy until it is connected or listens. It is not told of `close`, and
//! looks for abandoned copies now and then, and when they are many or in the way.

use std::cell::LazyCell;
use std::collections::{HashMap, VecDeque};
use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{fstat, stat};
use nix::unistd::Pid;
use socket2::{SockAddr, Socket};

use super::call::Call;
use crate::unix::sys::process;

const SWEEP_PERIOD: Duration = Duration::from_millis(250);
const REMEMBERED: usize = 1024;

/// A socket, by its inode number.
pub(super) type Inode = u64;

pub(super) struct Copy {
    pub(super) socket: Socket,
    /// Where the command had it when it was last seen.
    holder: Descriptor,
    pub(super) is_bound: bool,
    pub(super) has_dialled: bool,
    /// The folder in which it was to be bound, and a name that was free there.
    pub(super) place: Option<(OwnedFd, OsString)>,
}

/// Why there is no copy of a socket.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum State {
    Connected,
    Listening,
    Mute,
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
    /// The latest sockets in each state.
    released: HashMap<State, VecDeque<Inode>>,
    next_sweep: Option<Instant>,
}

/// How many entries one of the broker's tables may have. Init needs the other descriptors to end
/// the sandbox.
pub(super) fn capacity() -> usize {
    getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| (soft / 4).min(8192) as usize)
}

impl Held {
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        let capacity = capacity();
        if self.copies.len() >= capacity {
            self.drop_abandoned(|_| true);
        }
        if self.copies.len() < capacity { Ok(()) } else { Err(Errno::ENFILE.into()) }
    }

    pub(super) fn insert(&mut self, socket: Socket, holder: Descriptor) -> io::Result<()> {
        let inode = fstat(&socket)?.st_ino;
        let copy = Copy { socket, holder, is_bound: false, has_dialled: false, place: None };
        self.copies.insert(inode, copy);
        self.next_sweep.get_or_insert_with(|| Instant::now() + SWEEP_PERIOD);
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
    pub(super) fn release(&mut self, inode: Inode, state: State) -> Option<Copy> {
        let latest = self.released.entry(state).or_default();
        if latest.len() == REMEMBERED {
            latest.pop_front();
        }
        latest.push_back(inode);
        self.copies.remove(&inode)
    }

    pub(super) fn is(&self, inode: Inode, state: State) -> bool {
        self.released.get(&state).is_some_and(|latest| latest.contains(&inode))
    }

    /// Lets go of the abandoned sockets whose address `is_wanted`. Programs find a free port by
    /// binding one and closing it.
    pub(super) fn vacate(&mut self, is_wanted: impl Fn(&SockAddr) -> bool) {
        self.drop_abandoned(|it| {
            it.is_bound && it.socket.local_addr().is_ok_and(|it| is_wanted(&it))
        });
    }

    pub(super) fn next_sweep(&self) -> Option<Instant> {
        self.next_sweep
    }

    pub(super) fn sweep_if_due(&mut self) {
        if self.next_sweep.is_some_and(|time| time <= Instant::now()) {
            self.drop_abandoned(|_| true);
            self.next_sweep = (!self.copies.is_empty()).then(|| Instant::now() + SWEEP_PERIOD);
        }
    }

    fn drop_abandoned(&mut self, is_suspect: impl Fn(&Copy) -> bool) {
        let anywhere = LazyCell::new(open_sockets);
        self.copies.retain(|inode, copy| {
            !is_suspect(copy)
                || copy.holder.inode() == Ok(*inode)
                || anywhere.get(inode).inspect(|found| copy.holder = **found).is_some()
        });
    }
}

/// The sockets of all of init's descendants.
fn open_sockets() -> HashMap<Inode, Descriptor> {
    let mut others: Vec<_> = process::all().map(|pid| (pid, process::parent_of(pid))).collect();
    let (mut pending, mut sockets) = (vec![Pid::this()], HashMap::new());
    while let Some(parent) = pending.pop() {
        for (pid, _) in others.extract_if(.., |(_, its_parent)| *its_parent == Some(parent)) {
            let entries =
                std::fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
            let numbers = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            let found = numbers.map(|number| Descriptor(pid, number));
            sockets.extend(found.filter_map(|it| Some((it.inode().ok()?, it))));
            pending.push(pid);
        }
    }
    sockets
}
