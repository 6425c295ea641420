//! Instances, the review of held changes and the MCP server, through the real program.
#![cfg(target_os = "linux")]

mod commands;
mod copying;
mod detached;
mod landlock;
mod lifetime;
#[cfg(feature = "mcp")]
mod mcp;
mod named_changes;
mod power_cut;
mod random;
mod review;
mod rig;
mod warnings;
