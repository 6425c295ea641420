//! Untrusted names and contents, made fit for people and for git.

use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sbx_policy::{Error, ErrorKind};

/// `path` on one line, with controls, direction marks and invalid UTF-8 escaped.
pub(crate) fn printable(path: &Path) -> String {
    escape(path.as_os_str().as_bytes(), |c| c == '\\' || is_deceptive(c))
}

/// `text` with nothing left that a terminal would act on, but for tabs and newlines.
pub(crate) fn for_terminal(text: &[u8]) -> String {
    escape(text, |c| is_deceptive(c) && !matches!(c, '\n' | '\t'))
}

fn is_deceptive(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(bytes: &[u8], needs_escape: impl Fn(char) -> bool) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if needs_escape(c) { text.extend(c.escape_default()) } else { text.push(c) }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// A name in a patch header, in git's C-style quotes unless it is plain.
pub(crate) fn quoted(prefix: &str, path: &Path) -> String {
    let mut name = prefix.to_owned();
    for &byte in path.as_os_str().as_bytes() {
        let _ = match byte {
            b'"' | b'\\' => write!(name, "\\{}", byte as char),
            b' '..=b'~' => write!(name, "{}", byte as char),
            _ => write!(name, "\\{byte:03o}"),
        };
    }
    if name.contains([' ', '\\']) { format!("\"{name}\"") } else { name }
}

/// The first few of `items`, and how many more there are.
pub(crate) fn list(items: impl Iterator<Item = String>) -> String {
    let mut items = items.fuse();
    let shown = items.by_ref().take(20).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub(crate) trait Context<T> {
    /// Names the failed action and its path.
    fn at(self, verb: &str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn at(self, verb: &str, path: &Path) -> Result<T, Error> {
        self.map_err(|error| {
            let cause = error.into().to_string().to_lowercase();
            let message = format!("cannot {verb} {}: {cause}", printable(path));
            Error::new(ErrorKind::Setup, message, "put that right and try again; nothing is lost")
        })
    }
}
