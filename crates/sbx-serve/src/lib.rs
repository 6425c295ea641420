#![doc = include_str!("../README.md")]

#[cfg(unix)]
mod lock;
#[cfg(unix)]
pub mod mcp;
#[cfg(unix)]
pub mod rpc;
