//! Untrusted names and contents, made fit for people and for git.

use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};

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
            let message = format!("cannot {verb} {}: {cause}", printable_path(path));
            Error::new(ErrorKind::Setup, message, "put that right and try again; nothing is lost")
        })
    }
}
