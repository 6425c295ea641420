#![doc = include_str!("../README.md")]

mod bwrap;
mod cargo_config;
mod dirs;
mod environment;
pub mod git;
pub mod host;
mod outside;
mod prefixes;
mod python;
mod tool;
mod toolchains;
mod user;

pub use bwrap::Bwrap;
pub use dirs::{StateDirs, engine_sockets};
pub use environment::Environment;
pub use python::VENV_MODULE;
pub use tool::Tool;
pub use toolchains::{cache_homes, relocations, toolchains};
pub use user::{CurrentUser, current_user};
