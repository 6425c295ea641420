//! What every kind of value can do.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::node::{Context, Data, Node};
use crate::{Result, invalid};

/// What kind of word a flag takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    /// Any word.
    Text,
    /// One that a shell can complete as a file name.
    Path,
    /// One that is never another flag, even with a leading `-`.
    Number,
    /// One that no error may repeat, since a wrong one may be a secret itself.
    Confidential,
}

pub(crate) trait Codec {
    type Value;

    /// The manual's words for one value.
    const FORM: &str;
    const INPUT: Input = Input::Text;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<Self::Value>;

    fn write(value: &Self::Value, writer: &mut Writer) -> toml_edit::Value;

    fn parse_flag(word: &OsStr) -> Result<Self::Value> {
        let (data, none) = (Data::Text(utf8(word)?.into()), Path::new(""));
        Self::read(&Node { line: 0, data }, &Context::new("", none, none, None))
    }

    fn schema() -> Value {
        json!({"type": "string"})
    }

    fn host_path(_: &mut Self::Value) -> Option<&mut PathBuf> {
        None
    }
}

/// Notes whether something written could not be held by TOML.
#[derive(Default)]
pub(crate) struct Writer {
    pub(crate) is_lossy: bool,
}

impl Writer {
    pub(super) fn text(&mut self, text: impl AsRef<OsStr>) -> String {
        self.is_lossy |= text.as_ref().to_str().is_none();
        text.as_ref().to_string_lossy().into_owned()
    }
}

pub(super) fn utf8(word: &OsStr) -> Result<&str> {
    word.to_str().ok_or_else(|| invalid("the value is not UTF-8", "write it in UTF-8"))
}

/// A part of a word that was cut at an ASCII character.
pub(super) fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

pub(crate) fn one_or_many(item: Value) -> Value {
    json!({"anyOf": [{"type": "array", "items": item}, item]})
}
