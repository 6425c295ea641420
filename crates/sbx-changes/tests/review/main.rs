//! Real commands in a real overlay, and real git.
#![cfg(target_os = "linux")]

mod conflicts;
mod diff;
mod formats;
mod guards;
mod interrupted;
mod large;
mod random;
mod recovery;
mod world;
