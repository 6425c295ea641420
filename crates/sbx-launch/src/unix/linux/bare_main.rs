//! A `main` without Rust's own start-up, which reads `/proc/self/maps` and maps a signal stack for
//! each thread in order to name a stack overflow. That is a fortieth of a run.

use std::os::fd::IntoRawFd;

use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::stat::Mode;

/// Defines the C `main` of a `#![no_main]` program, which calls `$main`. Only glibc gives Rust the
/// arguments without that start-up.
#[macro_export]
#[doc(hidden)]
macro_rules! bare_main {
    ($main:path) => {
        // SAFETY: the program is `no_main`, so this is the only symbol of that name.
        #[unsafe(export_name = "main")]
        extern "C" fn bare_main() -> ::std::ffi::c_int {
            $crate::unix::start_as_rust_does();
            $main();
            0
        }
    };
}

/// The part of Rust's start-up that programs rely on.
pub fn start_as_rust_does() {
    for stream in 0..3 {
        // SAFETY: F_GETFD takes no pointer, and any number may be asked about.
        let is_closed = unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1;
        // Otherwise the next file to be opened would be taken for this stream.
        if is_closed
            && open("/dev/null", OFlag::O_RDWR, Mode::empty()).map(IntoRawFd::into_raw_fd)
                != Ok(stream)
        {
            std::process::abort();
        }
    }
    // SAFETY: ignoring a signal installs no handler.
    let _ = unsafe { signal(Signal::SIGPIPE, SigHandler::SigIgn) };
    #[cfg(target_feature = "crt-static")]
    use_built_in_resolvers();
}

/// A static glibc would load the host's NSS modules, which crash it unless they are of its version.
#[cfg(target_feature = "crt-static")]
fn use_built_in_resolvers() {
    use std::ffi::{c_char, c_int};
    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    // SAFETY: both are C strings, and no other thread has been started.
    unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
}
