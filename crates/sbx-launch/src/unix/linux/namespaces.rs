//! The native engine's init: one `clone`, then one linear list of steps.

use std::fs;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use nix::errno::Errno;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid, sethostname};

use super::guards::Watch;
use super::stage::Stage;
use super::{cores, layers, mounts, privileges, seccomp};
use crate::unix::entry::{await_setup, detach, report};
use crate::unix::failure::{During, Result};
use crate::unix::inside::{self, Chores};
use crate::unix::spec::{Isolation, Namespaces, Setup, Syscalls};
use crate::unix::sys::process::{self, SingleThreaded};
use crate::unix::{Channel, Failure, Step};

/// The init of a sandbox with a file system of its own.
#[derive(Clone, Copy)]
pub(super) struct Init<'a> {
    pub(super) namespaces: Namespaces,
    pub(super) syscalls: Option<Syscalls>,
    pub(super) channel: &'a Channel,
}

/// Where init gets its set-up.
#[derive(Clone, Copy)]
pub(super) enum Briefing<'a> {
    Known(&'a Setup),
    FromOwner,
    /// From its parent on a stage, who keeps other runs waiting until init hangs up.
    FromStage(&'a Channel, &'a Stage),
}

impl Init<'_> {
    pub(super) fn spawn(self, briefing: Briefing<'_>, single: SingleThreaded) -> Result<Pid> {
        let Self { namespaces, channel, .. } = self;
        let held = match briefing {
            Briefing::FromStage(parent, stage) => vec![parent.as_fd(), stage.in_use()],
            _ => Vec::new(),
        };
        spawn((namespaces.uid, namespaces.gid), channel, &held, single, |single| {
            let setup = self.set_up(briefing)?;
            let chores = Chores::watching(Watch::new(&setup.guards)?);
            inside::run_as_init(&setup, channel, chores, single)
        })
    }

    /// The mounts belong to every thread, and the other namespaces, capabilities and seccomp to
    /// one. So a second thread places the mounts meanwhile, and is gone before the command.
    fn set_up(self, briefing: Briefing<'_>) -> Result<Setup> {
        let builder = mounts::Builder::begin()?;
        let (known, source, is_staged) = match briefing {
            Briefing::Known(setup) => (Some(setup.clone()), self.channel, false),
            Briefing::FromOwner => (None, self.channel, false),
            Briefing::FromStage(parent, _) => (None, parent, true),
        };
        let source = source.try_clone().during(Step::Supervise, "open a channel")?;
        let build = move || {
            let setup = known.map_or_else(|| await_setup(&source), Ok)?;
            layers::put_in_place(&setup)?;
            if is_staged {
                source.hang_up();
            }
            match &setup.isolation {
                Isolation::Namespaces(_, files) => builder.build(files).map(|()| setup),
                _ => Err(Failure::new(Step::Root, "build the mounts", "the set-up has none")),
            }
        };
        process::share_one_heap();
        let (confined, built) = cores::side_by_side(|| self.confine_thread(), build)
            .during(Step::Supervise, "start a thread")?;
        confined?;
        built.unwrap_or_else(|_| Err(Failure::new(Step::Root, "build the mounts", "a panic")))
    }

    fn confine_thread(self) -> Result<()> {
        unshare(CloneFlags::CLONE_NEWIPC | CloneFlags::CLONE_NEWUTS | CloneFlags::CLONE_NEWCGROUP)
            .during(Step::Namespaces, "create namespaces")?;
        sethostname("sbx").during(Step::Namespaces, "set the host name")?;
        if self.namespaces.own_network {
            unshare(CloneFlags::CLONE_NEWNET)
                .during(Step::Namespaces, "create a network namespace")?;
            bring_up_loopback().during(Step::Loopback, "bring up the loopback interface")?;
        }
        privileges::drop_all()?;
        self.syscalls.map_or(Ok(()), seccomp::install)
    }
}

/// Starts the init of a sandbox that keeps the host's files.
pub(in crate::unix) fn spawn_over_host_files(
    setup: &Setup,
    channel: &Channel,
    single: SingleThreaded,
) -> Result<Pid> {
    spawn((0, 0), channel, &[], single, |single| {
        mounts::refresh_proc()?;
        privileges::drop_all()?;
        inside::run_as_init(setup, channel, Chores::default(), single)
    })
}

/// Runs `init` as process 1 of new user, PID and mount namespaces, with the ids `inside`. It
/// keeps `held` open for as long as it lives.
fn spawn(
    inside: (u32, u32),
    channel: &Channel,
    held: &[BorrowedFd<'_>],
    single: SingleThreaded,
    init: impl FnOnce(SingleThreaded) -> Result<()>,
) -> Result<Pid> {
    let outside = (geteuid(), getegid());
    let child = |single| {
        report(channel, || {
            detach(&[held, &[channel.as_fd()]].concat())?;
            map_ids(outside, inside)?;
            // Here and not in the clone, which the parent waits for.
            unshare(CloneFlags::CLONE_NEWNS).during(Step::Namespaces, "create namespaces")?;
            privileges::conceal()?;
            init(single)
        });
    };
    single
        .fork(libc::CLONE_NEWUSER | libc::CLONE_NEWPID, child)
        .during(Step::Namespaces, "create namespaces")
}

/// Moves this process into new user and mount namespaces, with the ids that it has.
pub(super) fn enter_own() -> Result<()> {
    let (uid, gid) = (geteuid(), getegid());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS)
        .during(Step::Namespaces, "create namespaces")?;
    map_ids((uid, gid), (uid.as_raw(), gid.as_raw()))
}

/// Maps the one user and group of a new user namespace.
fn map_ids((uid, gid): (Uid, Gid), inside: (u32, u32)) -> Result<()> {
    let write =
        |name: &str, text: &str| fs::write(name, text).during_on(Step::IdMaps, "write", name);
    write("/proc/self/uid_map", &format!("{} {uid} 1", inside.0))?;
    write("/proc/self/setgroups", "deny")?;
    write("/proc/self/gid_map", &format!("{} {gid} 1", inside.1))
}

fn bring_up_loopback() -> nix::Result<()> {
    let socket = socket(AddressFamily::Unix, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    // SAFETY: ifreq is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as _;
    // SAFETY: SIOCSIFFLAGS reads one ifreq, and `request` is one.
    Errno::result(unsafe {
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request)
    })
    .map(drop)
}
