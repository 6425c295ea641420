//! Outliving Ctrl-C, which the console also sends to the command.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

static CTRL_C: AtomicBool = AtomicBool::new(false);
static CTRL_BREAK: AtomicBool = AtomicBool::new(false);

/// A key that the user pressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interrupt {
    /// Ctrl-C.
    CtrlC,
    /// Ctrl-Break.
    CtrlBreak,
}

/// While this lives, those keys are noted and do not end this process.
#[derive(Debug)]
pub struct Interrupts(());

extern "system" fn note(event: u32) -> BOOL {
    match event {
        CTRL_C_EVENT => CTRL_C.store(true, Ordering::Relaxed),
        CTRL_BREAK_EVENT => CTRL_BREAK.store(true, Ordering::Relaxed),
        // A closing console ends this process, and with it the job.
        _ => return 0,
    }
    1
}

impl Interrupts {
    /// Starts noting them.
    pub fn catch() -> io::Result<Self> {
        // SAFETY: the handler only stores to atomics.
        super::check(unsafe { SetConsoleCtrlHandler(Some(note), 1) }).map(Self)
    }

    /// A key that was pressed and has not been taken yet.
    pub fn take(&self) -> Option<Interrupt> {
        [(&CTRL_BREAK, Interrupt::CtrlBreak), (&CTRL_C, Interrupt::CtrlC)]
            .into_iter()
            .find_map(|(pressed, key)| pressed.swap(false, Ordering::Relaxed).then_some(key))
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        // SAFETY: this removes the handler that `catch` added.
        unsafe { SetConsoleCtrlHandler(Some(note), 0) };
    }
}
