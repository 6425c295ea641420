//! The command line itself, and the snapshots that reviewers audit.
#![cfg(unix)]

#[cfg(target_os = "linux")]
mod bad_input;
#[cfg(target_os = "linux")]
mod dead_mounts;
#[cfg(target_os = "linux")]
mod explain;
#[cfg(target_os = "linux")]
mod library;
mod policies;
