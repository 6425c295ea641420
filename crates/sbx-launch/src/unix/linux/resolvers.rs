//! Looking host names up in a program that has glibc linked in.

use std::ffi::{c_char, c_int};

use crate::unix::sys::process::SingleThreaded;

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// A static glibc would load the host's NSS modules, which crash it unless they are of its version.
/// This does nothing once a thread has been started.
pub fn use_built_in_resolvers() {
    if SingleThreaded::check().is_some() {
        // SAFETY: both are C strings, and no other thread is looking a name up.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}
