//! `sbx doctor`, the choice of an engine on restricted hosts, and Python without ensurepip.
#![cfg(target_os = "linux")]

mod daemons;
mod fallback;
mod hosts;
mod report;
mod venv;
