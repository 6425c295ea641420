//! A timer that interrupts the broker's calls. The command shares each socket's flags and options,
//! and could otherwise make init wait in `connect` or `close` while the timeout passes.

use std::io;
use std::time::Duration;

use nix::sys::signal::{
    SaFlags, SigAction, SigEvent, SigHandler, SigSet, SigevNotify, Signal, sigaction,
};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

const PATIENCE: Duration = Duration::from_millis(50);

pub(super) struct Watchdog(Timer);

extern "C" fn interrupt(_: libc::c_int) {}

impl Watchdog {
    pub(super) fn new() -> io::Result<Self> {
        let action =
            SigAction::new(SigHandler::Handler(interrupt), SaFlags::empty(), SigSet::empty());
        // SAFETY: the handler does nothing.
        unsafe { sigaction(Signal::SIGALRM, &action) }?;
        let event = SigevNotify::SigevSignal { signal: Signal::SIGALRM, si_value: 0 };
        Ok(Self(Timer::new(ClockId::CLOCK_MONOTONIC, SigEvent::new(event))?))
    }

    pub(super) fn arm(&mut self) -> io::Result<()> {
        SigSet::from(Signal::SIGALRM).thread_unblock()?;
        self.set(PATIENCE)
    }

    pub(super) fn disarm(&mut self) -> io::Result<()> {
        self.set(Duration::ZERO)?;
        Ok(SigSet::from(Signal::SIGALRM).thread_block()?)
    }

    fn set(&mut self, period: Duration) -> io::Result<()> {
        Ok(self.0.set(Expiration::Interval(period.into()), TimerSetTimeFlags::empty())?)
    }
}
