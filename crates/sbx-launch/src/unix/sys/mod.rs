//! Safe wrappers for the calls that nix lacks or leaves `unsafe`.

#[cfg(target_os = "macos")]
pub(crate) mod darwin;
pub(crate) mod fds;
#[cfg(target_os = "linux")]
pub(crate) mod mount;
pub(crate) mod process;
pub(crate) mod signals;
pub(crate) mod tty;
