//! The broker: init answers the calls that the command's filter sends to it, where neither Landlock
//! nor the filter can tell a harmless one from a harmful one.
//!
//! Another thread of the command can change memory and descriptors at any moment. So the broker
//! reads each argument once and makes the call itself, and it leaves a call to the kernel only if
//! that is safe with any arguments. It is part of init because Yama lets only an ancestor read a
//! process's memory.

mod address;
mod call;
mod held;
mod intake;
mod lift;
mod loopback;
mod refusals;
mod rename;
mod segments;
mod servers;
mod signals;
mod sockets;
mod terminals;
mod truncate;
mod watchdog;

use std::collections::HashMap;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use self::call::{Answer, Call};
pub(in crate::unix) use self::intake::CommandFilter;
use self::intake::Intake;
pub(crate) use self::intake::is_possible;
use self::rename::Renames;
use self::segments::Segments;
use self::sockets::Sockets;
use self::watchdog::Watchdog;
use super::landlock::Rules;
use crate::setup::Setup;
use crate::setup::seccomp::Syscall;

/// How soon a call that has to wait is tried again, if nothing wakes the broker before.
const RETRY: Duration = Duration::from_millis(10);

pub(in crate::unix) struct Broker {
    intake: Intake,
    /// One for each command, by its descriptor.
    listeners: HashMap<u64, Rc<OwnedFd>>,
    /// Watches the intake, the listeners and the sockets.
    epoll: Epoll,
    /// Blocking calls that cannot be answered yet. Init itself must never wait.
    waiting: Vec<Call>,
    watchdog: Watchdog,
    sockets: Sockets,
    segments: Segments,
    renames: Renames,
    rules: Option<Rules>,
    max_file_size: Option<u64>,
}

impl Broker {
    /// `None` if `filter` sends it nothing. Each address that it refuses is written to `refusals`.
    pub(in crate::unix) fn new(
        setup: &Setup,
        filter: &mut CommandFilter,
        rules: Option<&Rules>,
        refusals: Option<PipeWriter>,
    ) -> io::Result<Option<Self>> {
        let Some(intake) = filter.take_intake() else { return Ok(None) };
        let sockets = Sockets::new(setup.sockets.clone().unwrap_or_default(), refusals)?;
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        watch(&epoll, intake.as_fd())?;
        watch(&epoll, sockets.as_fd())?;
        Ok(Some(Self {
            intake,
            listeners: HashMap::new(),
            epoll,
            waiting: Vec::new(),
            watchdog: Watchdog::new()?,
            sockets,
            segments: Segments::default(),
            renames: Renames::default(),
            rules: rules.map(Rules::try_clone).transpose()?,
            max_file_size: setup.rlimits.file_size,
        }))
    }

    /// When it must be attended to even if its descriptor is not readable.
    pub(in crate::unix) fn next_check(&self) -> Option<Instant> {
        let retry = (!self.waiting.is_empty()).then(|| Instant::now() + RETRY);
        self.renames.is_busy().then(Instant::now).or(retry).or(self.sockets.next_check())
    }

    /// Does what is due, and a bounded amount of it.
    pub(in crate::unix) fn attend(&mut self) -> io::Result<()> {
        self.renames.work();
        self.watchdog.arm()?;
        self.sockets.settle();
        std::mem::take(&mut self.waiting).into_iter().for_each(|call| self.serve(call));
        let mut events = [EpollEvent::empty(); 16];
        let count = self.epoll.wait(&mut events, EpollTimeout::ZERO).unwrap_or_default();
        for event in &events[..count] {
            match self.listeners.get(&event.data()) {
                Some(listener) if event.events().contains(EpollFlags::EPOLLIN) => {
                    Call::receive(listener).into_iter().for_each(|call| self.serve(call));
                }
                // The last process under that filter has gone.
                Some(_) => drop(self.listeners.remove(&event.data())),
                None if event.data() == key(self.intake.as_fd()) => self.admit()?,
                None => {}
            }
        }
        self.watchdog.disarm()
    }

    /// A listener that is lost fails every call that would have come to it.
    fn admit(&mut self) -> io::Result<()> {
        for listener in self.intake.receive().ok().flatten().into_iter().flat_map(|(_, fds)| fds) {
            watch(&self.epoll, listener.as_fd())?;
            self.listeners.insert(key(listener.as_fd()), Rc::new(listener));
        }
        Ok(())
    }

    fn serve(&mut self, call: Call) {
        let answer = self.decide(&call);
        self.waiting.extend(call.answer(answer));
    }

    fn decide(&mut self, call: &Call) -> io::Result<Answer> {
        match call.syscall() {
            Some(Syscall::Socket) => self.sockets.create(call),
            Some(Syscall::Socketpair) => sockets::create_pair(call),
            Some(Syscall::Bind) => self.sockets.bind(call),
            Some(Syscall::Listen) => self.sockets.listen(call),
            Some(Syscall::Connect) => self.sockets.connect(call),
            Some(Syscall::Sendto) => Ok(self.sockets.send_to(call)),
            Some(Syscall::Ioctl) => terminals::by_master(call),
            Some(Syscall::Open) => terminals::by_path(call, 0),
            Some(Syscall::Openat) => terminals::by_path(call, 1),
            Some(Syscall::Shmget) => self.segments.get(call),
            Some(Syscall::Shmat) => self.segments.attach(call),
            Some(Syscall::Shmctl) => self.segments.control(call),
            Some(Syscall::Kill) => signals::kill(call),
            Some(Syscall::Rename) => self.renames.decide(call, false),
            Some(Syscall::Renameat | Syscall::Renameat2) => self.renames.decide(call, true),
            Some(Syscall::Truncate) => {
                let rules = self.rules.as_ref().ok_or(Errno::EPERM)?;
                truncate::by_path(call, rules, self.max_file_size)
            }
            _ => Err(Errno::ENOSYS.into()),
        }
    }
}

impl AsFd for Broker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }
}

fn key(fd: BorrowedFd<'_>) -> u64 {
    fd.as_raw_fd() as u64
}

fn watch(epoll: &Epoll, fd: BorrowedFd<'_>) -> nix::Result<()> {
    epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, key(fd)))
}
