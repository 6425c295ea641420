#![cfg_attr(unix, doc = include_str!("../README.md"))]
#![cfg_attr(not(unix), doc = "Workspaces and secrets exist only on Unix.")]
#![cfg(unix)]

mod error;
mod lock;
mod name;
mod record;
mod reset;
mod run;
mod secret_key;
mod secrets;
mod store;
mod stored;

pub use record::Workspace;
pub use run::OpenWorkspace;
pub use secrets::{Secret, SecretStore};
pub use store::{NewWorkspace, WorkspaceStore};
