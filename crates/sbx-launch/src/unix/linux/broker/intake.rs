//! The filter that only commands get, and how its listener reaches the broker.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use nix::errno::Errno;
use nix::sys::prctl;

use crate::setup::seccomp::Filter;
use crate::unix::channel::Channel;
use crate::unix::failure::{During, Result, Step};
use crate::unix::linux::seccomp::Program;
use crate::unix::sys::process;

/// Each message brings a listener.
pub(super) type Intake = Channel<(), ()>;

pub(in crate::unix) struct CommandFilter {
    program: Program,
    to_broker: Option<Intake>,
    intake: Option<Intake>,
}

impl CommandFilter {
    pub(in crate::unix) fn new(filter: &Filter) -> Result<Self> {
        let ends = (!filter.brokered.is_empty()).then(Channel::pair).transpose();
        let (to_broker, intake) = ends.during(Step::Supervise, "open a channel")?.unzip();
        Ok(Self { program: Program::compile(filter)?, to_broker, intake })
    }

    pub(super) fn take_intake(&mut self) -> Option<Intake> {
        self.intake.take()
    }

    /// What a process must keep open in order to [`install`](Self::install) it.
    pub(in crate::unix) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.to_broker.as_ref().map(AsFd::as_fd)
    }

    /// Applies the filter to the calling thread. It does not allocate.
    pub(in crate::unix) fn install(&self) -> nix::Result<()> {
        match &self.to_broker {
            Some(broker) => hand_over(self.program.install_with_listener()?.as_fd(), broker),
            None => self.program.install(),
        }
    }
}

/// As [`Channel::send`], which allocates.
fn hand_over(listener: BorrowedFd<'_>, broker: &Intake) -> nix::Result<()> {
    #[repr(C)]
    struct Rights(libc::cmsghdr, RawFd);

    let mut empty_frame = [0_u8; 4];
    let mut part = libc::iovec { iov_base: empty_frame.as_mut_ptr().cast(), iov_len: 4 };
    // SAFETY: both are plain data, for which all zeroes is a valid value.
    let (mut rights, mut message): (Rights, libc::msghdr) = unsafe { std::mem::zeroed() };
    rights.0.cmsg_len = (size_of::<libc::cmsghdr>() + size_of::<RawFd>()) as _;
    (rights.0.cmsg_level, rights.0.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    rights.1 = listener.as_raw_fd();
    (message.msg_iov, message.msg_iovlen) = (&raw mut part, 1);
    message.msg_control = (&raw mut rights).cast();
    message.msg_controllen = size_of::<Rights>() as _;
    let channel = broker.as_fd().as_raw_fd();
    // SAFETY: `message` points only to `part` and `rights`, which are live and of the sizes given.
    Errno::result(unsafe { libc::sendmsg(channel, &raw const message, libc::MSG_NOSIGNAL) })
        .map(drop)
}

/// Whether an init that this process starts could be a broker.
pub(crate) fn is_possible() -> bool {
    // From 2 on, Yama keeps even a parent from a process's memory.
    let scope = std::fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    // SAFETY: the call takes no pointers.
    let is_filtered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } != 0;
    scope.first().is_none_or(|digit| *digit < b'2') && (!is_filtered || try_out().is_ok())
}

/// An outer filter may forbid a listener, or have the only one that a process can have.
fn try_out() -> nix::Result<()> {
    let program = Program::allowing_all();
    process::run_in_child(|| {
        prctl::set_no_new_privs()?;
        program.install_with_listener().map(drop)
    })
}
