//! Signals as something to read, so that one loop can wait for them and for descriptors.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

/// Where the handler writes; -1 while there is no [`SignalPipe`].
static WRITER: AtomicI32 = AtomicI32::new(-1);

extern "C" fn note(signal: libc::c_int) {
    let (errno, byte) = (Errno::last_raw(), signal as u8);
    // SAFETY: write is async-signal-safe and the buffer is one live byte. A full pipe or -1 fails.
    unsafe { libc::write(WRITER.load(Ordering::Relaxed), (&raw const byte).cast(), 1) };
    Errno::set_raw(errno);
}

/// Catches signals until it is dropped. A process can have one at a time.
#[derive(Debug)]
pub struct SignalPipe {
    reader: UnixStream,
    _writer: UnixStream,
    previous: Vec<(Signal, SigAction)>,
}

impl SignalPipe {
    /// Catches `signals`, except for a hang-up that is being ignored, as under `nohup`.
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let claimed =
            WRITER.compare_exchange(-1, writer.as_raw_fd(), Ordering::SeqCst, Ordering::SeqCst);
        claimed
            .map_err(|_| io::Error::other("another command already has this process's signals"))?;
        let mut pipe = Self { reader, _writer: writer, previous: Vec::new() };
        for &signal in signals {
            let previous = handle(signal, SigHandler::Handler(note))?;
            if signal == Signal::SIGHUP && matches!(previous.handler(), SigHandler::SigIgn) {
                handle(signal, SigHandler::SigIgn)?;
            }
            pipe.previous.push((signal, previous));
        }
        SigSet::from_iter(signals.iter().copied()).thread_unblock()?;
        Ok(pipe)
    }

    /// The signals that have arrived since the last call.
    pub fn take(&self) -> Vec<Signal> {
        let mut bytes = [0; 64];
        let read = (&self.reader).read(&mut bytes).unwrap_or(0);
        bytes[..read].iter().filter_map(|&byte| Signal::try_from(i32::from(byte)).ok()).collect()
    }

    /// Stops this process's group as Ctrl-Z would, and returns once it is continued.
    pub fn suspend(&self) -> io::Result<()> {
        handle(Signal::SIGTSTP, SigHandler::SigDfl)?;
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(0), Signal::SIGTSTP)?;
        handle(Signal::SIGTSTP, SigHandler::Handler(note)).map(drop)
    }
}

fn handle(signal: Signal, handler: SigHandler) -> io::Result<SigAction> {
    // SAFETY: the only handler passed here is `note`, which is async-signal-safe.
    Ok(unsafe {
        sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty()))
    }?)
}

/// Gives a new process default dispositions to hand down, with every signal blocked for itself.
pub(crate) fn reset_and_block() -> io::Result<()> {
    use Signal::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
    SigSet::all().thread_block()?;
    WRITER.store(-1, Ordering::SeqCst);
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU] {
        handle(signal, SigHandler::SigDfl)?;
    }
    Ok(())
}

impl AsFd for SignalPipe {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for SignalPipe {
    fn drop(&mut self) {
        for (signal, previous) in &self.previous {
            // SAFETY: this puts back the action that the process had before.
            let _ = unsafe { sigaction(*signal, previous) };
        }
        WRITER.store(-1, Ordering::SeqCst);
    }
}
