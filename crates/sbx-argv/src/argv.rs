//! A command line as a list of operations.

use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::path::PathBuf;

/// One argument.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arg {
    /// These bytes.
    Text(OsString),
    /// The number of an inherited descriptor from which these bytes can be read.
    Data(Vec<u8>),
    /// The number of an inherited descriptor of this path, opened without following any link.
    Opened(PathBuf),
}

impl<T: AsRef<OsStr> + ?Sized> From<&T> for Arg {
    fn from(text: &T) -> Self {
        Self::Text(text.as_ref().to_owned())
    }
}

/// The arguments of a program, grouped by operation. `Display` shows one operation a line.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Argv(Vec<Vec<Arg>>);

impl Argv {
    /// Each operation: a flag and its values.
    pub fn operations(&self) -> impl Iterator<Item = &[Arg]> {
        self.0.iter().map(Vec::as_slice)
    }

    /// Every argument, in order.
    pub fn args(&self) -> impl Iterator<Item = &Arg> {
        self.0.iter().flatten()
    }

    pub(crate) fn push(&mut self, operation: impl IntoIterator<Item = Arg>) {
        self.0.push(operation.into_iter().collect());
    }
}

/// Adds one operation, whose arguments may be of different types.
macro_rules! operation {
    ($argv:expr, $($arg:expr),+ $(,)?) => { $argv.push([$($crate::Arg::from($arg)),+]) };
}
pub(crate) use operation;

impl fmt::Display for Argv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for operation in &self.0 {
            let words: Vec<_> = operation.iter().map(Arg::to_string).collect();
            writeln!(f, "{}", words.join(" "))?;
        }
        Ok(())
    }
}

impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(&quote(text)),
            Self::Data(bytes) => write!(f, "<data:{}B>", bytes.len()),
            Self::Opened(path) => write!(f, "<fd:{}>", quote(path)),
        }
    }
}

/// Spells `text` as one word for bash, on one line and with no control character.
pub fn quote(text: impl AsRef<OsStr>) -> String {
    let bytes = text.as_ref().as_encoded_bytes();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+=:,@%".contains(byte);
    match std::str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && bytes.iter().all(is_plain) => text.to_owned(),
        Ok(text) if !text.contains(|c| c == '\'' || sbx_escape::is_control(c)) => {
            format!("'{text}'")
        }
        _ => {
            let mut word = String::from("$'");
            for &byte in bytes {
                match byte {
                    b'\'' | b'\\' => word.extend(['\\', char::from(byte)]),
                    b' '..=b'~' => word.push(char::from(byte)),
                    _ => drop(write!(word, "\\x{byte:02x}")),
                }
            }
            word + "'"
        }
    }
}
