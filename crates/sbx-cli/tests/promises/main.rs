//! What a release promises, checked against the released program itself.
#![cfg(all(target_os = "linux", feature = "mcp"))]

mod examples;
mod interface;
mod release;
mod state;
