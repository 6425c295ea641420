#![doc = include_str!("../README.md")]
#![allow(unsafe_code, reason = "this is the one crate that may have it")]
#![allow(missing_docs, reason = "the crate is internal")]

pub mod job;
pub mod setup;
#[cfg(unix)]
pub mod unix;
#[cfg(windows)]
pub mod windows;

/// The user's temporary folder on macOS, like `/var/folders/xx/yyyy/T/`.
pub fn darwin_temp_dir() -> Option<std::path::PathBuf> {
    #[cfg(target_os = "macos")]
    return unix::darwin::temp_dir();
    #[cfg(not(target_os = "macos"))]
    None
}

/// The running kernel's Landlock ABI version, or 0 if it has none.
pub fn landlock_abi() -> u32 {
    #[cfg(target_os = "linux")]
    return unix::linux::landlock::abi();
    #[cfg(not(target_os = "linux"))]
    return 0;
}

/// Whether init could answer system calls in a command's place on this host.
pub fn can_broker() -> bool {
    #[cfg(target_os = "linux")]
    return unix::linux::broker::is_possible();
    #[cfg(not(target_os = "linux"))]
    return false;
}

/// Whether init could now make a [reused](setup::PrivateDir::is_reused) folder at `path`.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn can_claim(path: &std::path::Path) -> bool {
    #[cfg(unix)]
    return unix::init::private_dir::can_claim(path);
    #[cfg(not(unix))]
    return false;
}
