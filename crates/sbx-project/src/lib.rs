#![doc = include_str!("../README.md")]

#[cfg(unix)]
pub mod accounts;
#[cfg(unix)]
pub mod agents;
#[cfg(unix)]
pub mod caches;
pub mod capabilities;
mod context;
pub mod denied;
#[cfg(target_os = "linux")]
pub mod held;
#[cfg(unix)]
pub mod images;
#[cfg(unix)]
pub mod instances;
mod json_file;
#[cfg(unix)]
mod logins;
mod options;
#[cfg(unix)]
mod overlays;
mod project;
mod resolver;
#[cfg_attr(not(unix), path = "roots/unsupported.rs")]
mod roots;
mod rotation;
#[cfg(unix)]
mod scratch;
pub mod snippet;
#[cfg(unix)]
mod temporary;
#[cfg(target_os = "linux")]
mod vouched;
pub mod why;
#[cfg(unix)]
pub mod workspaces;

pub use context::{Context, Observer};
pub use options::{ConfigFiles, Options, Purpose};
pub use project::{Prepared, Project};
#[cfg(unix)]
pub use temporary::TemporaryProject;
