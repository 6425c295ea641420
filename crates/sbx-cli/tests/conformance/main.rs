//! The conformance suite. Each test names the guarantees that it rests on, and runs on every engine
//! whose own report claims them as enforced, as an ordinary user and as root. Each "cannot" has a
//! control that shows the same probe succeeding where it is allowed.
#![cfg(unix)]

#[cfg(target_os = "linux")]
mod abi;
#[cfg(target_os = "linux")]
mod caches;
mod case;
#[cfg(target_os = "linux")]
mod early_start;
mod files;
mod git;
#[cfg(target_os = "linux")]
mod git_day;
mod guards;
#[cfg(target_os = "linux")]
mod held;
#[cfg(target_os = "linux")]
mod hints;
#[cfg(target_os = "linux")]
mod host_git;
#[cfg(target_os = "linux")]
mod in_docker;
mod isolation;
mod lifecycle;
#[cfg(target_os = "linux")]
mod loopback;
mod paths;
#[cfg(feature = "tls")]
mod secrets;
#[cfg(target_os = "linux")]
mod settings;
#[cfg(target_os = "linux")]
mod streams;
#[cfg(target_os = "linux")]
mod syscalls;
mod terminal;
mod tools;
#[cfg(target_os = "linux")]
mod unix_sockets;
#[cfg(target_os = "linux")]
mod views;
#[cfg(target_os = "linux")]
mod without_namespaces;
