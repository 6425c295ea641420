//! How each kind of value is read from a tree, written as TOML and described in the schema.

mod paths;
mod scalars;

use std::ffi::OsStr;

#[cfg(feature = "yaml")]
pub(crate) use paths::guest_path;
pub(crate) use paths::{Binds, Glob, HostPath, RestrictedPath, Volumes, Workdirs, below};
pub(crate) use scalars::{
    Count, Cpus, Engines, Flag, NamePattern, Net, Parsed, Secrets, Size, Source, Text, Time,
    Variables,
};

use crate::Result;
use crate::node::{Context, Node};

pub(crate) trait Codec {
    type Value;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<Self::Value>;

    fn write(value: &Self::Value, writer: &mut Writer) -> toml_edit::Value;

    fn schema() -> serde_json::Value {
        serde_json::json!({"type": "string"})
    }
}

/// Notes whether something written could not be held by TOML.
#[derive(Default)]
pub(crate) struct Writer {
    pub(crate) is_lossy: bool,
}

impl Writer {
    fn text(&mut self, text: impl AsRef<OsStr>) -> String {
        self.is_lossy |= text.as_ref().to_str().is_none();
        text.as_ref().to_string_lossy().into_owned()
    }
}
