//! Job objects and console events.

mod console;
mod job;

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::process::Child;
use std::time::Duration;

pub use console::{Interrupt, Interrupts};
pub use job::{Job, Limits, SpawnError};
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::WaitForSingleObject;
use windows_sys::core::BOOL;
use windows_sys::s;

/// Whether this is Wine, which accepts a job's limits and keeps none of them.
pub fn is_wine() -> bool {
    // SAFETY: both names end in NUL, and ntdll is loaded for as long as any process lives.
    unsafe { GetProcAddress(GetModuleHandleA(s!("ntdll.dll")), s!("wine_get_version")).is_some() }
}

/// Returns once `child` has ended, or after `time`.
pub fn wait_at_most(child: &Child, time: Duration) {
    let millis = time.as_millis().try_into().unwrap_or(u32::MAX);
    // SAFETY: the handle is open while `child` is borrowed.
    unsafe { WaitForSingleObject(child.as_raw_handle(), millis) };
}

fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
///
/// `handle` is what a call that opens one has just returned.
unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    if handle.is_null() || handle == INVALID_HANDLE_VALUE {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and nothing else has it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}
