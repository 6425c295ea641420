#![doc = include_str!("../README.md")]

mod agents;
mod baseline;
mod codec;
mod config;
mod declaration;
mod document;
mod edit;
mod enclosing;
mod encoding;
mod expansion;
mod files;
mod grants;
mod inner_path;
mod json;
mod layer;
mod load;
mod node;
mod place;
mod reference;
mod resolver;
mod schema;
mod secret;
mod selection;
mod setting;
mod sources;
mod steps;
mod stored;
mod toml_file;
mod trust;
mod units;
mod values;
mod variables;
#[cfg(feature = "yaml")]
mod visor;
mod widening;
#[cfg(feature = "yaml")]
mod yaml;

pub use agents::Agent;
pub use codec::Input;
pub use config::Config;
pub use declaration::{Flag, Shape};
pub use edit::set;
pub use encoding::decode;
pub use grants::Grants;
pub use json::settings_from_json;
pub use resolver::{Placeholders, Resolver};
pub use sbx_policy::{Error, ErrorKind};
pub use schema::json_schema;
pub use secret::{SecretResolver, SecretSource, github_variables};
pub use selection::{Selection, Shown};
pub use setting::{KEYS, Key, Setting};
pub use sources::Sources;
pub use steps::{Action, Step};
pub use stored::{merge_stored, portable_stored, remove_stored};
pub use trust::Approval;
pub use units::{parse_duration, parse_size};
pub use values::{Bind, Secret, Variable};

/// The name of a project's file.
pub const PROJECT_FILE: &str = "sbx.toml";

type Result<T> = std::result::Result<T, Error>;

fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message, hint)
}
