#![cfg_attr(unix, doc = include_str!("../README.md"))]
#![cfg_attr(not(unix), doc = "Workspaces and secrets exist only on Unix.")]
#![cfg(unix)]

mod contents;
mod error;
mod frozen;
mod lock;
mod name;
mod record;
mod reset;
mod restore;
mod run;
mod secret_key;
mod secrets;
mod snapshot;
mod store;
mod stored;
mod swap;
mod tree;

pub use record::Workspace;
pub use run::OpenWorkspace;
pub use secrets::{Secret, SecretStore};
pub use store::{NewWorkspace, WorkspaceStore};
