#![doc = include_str!("../README.md")]

mod bridge;
mod export;
mod queue;
mod settings;
mod trace;
mod visor;

pub use trace::Trace;
