//! The shape of every JSON document that sbx prints, pinned in `fixtures/shapes`.
//!
//! A line that goes from a snapshot, or a type that changes, is a break for users.
#![cfg(target_os = "linux")]

mod failures;
mod host;
mod instances;
mod mcp;
mod results;
mod settings;
mod shape;
mod stores;
mod words;
mod world;
