//! Windows paths as a distribution sees them.

use std::ffi::OsStr;

use sbx_policy::Error;

use crate::distribution::Distribution;
use crate::errors::{cannot_pass, text};

/// The sockets through which a Linux process starts an unconfined Windows one.
const INTEROP: &str = "/run/WSL/";

/// The letter and the rest of a path such as `C:/x`.
fn split_drive(path: &str) -> Option<(char, &str)> {
    let letter = path.chars().next().filter(char::is_ascii_alphabetic)?;
    Some((letter.to_ascii_lowercase(), path[1..].strip_prefix(':')?))
}

/// Windows resolves `..` without looking at the disk, and never climbs out of a drive.
fn normalize(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.iter().flat_map(|name| ["/", name]).collect()
}

impl Distribution {
    /// Where the Windows path `path` is in this distribution. A relative path stays relative.
    pub fn path(&self, path: impl AsRef<OsStr>) -> Result<String, Error> {
        let written = text(path.as_ref())?;
        let refuse = |why, hint| Err(cannot_pass(format_args!("{written}, which {why}"), hint));
        let slashed = written.replace('\\', "/").replacen("//?/UNC/", "//", 1);
        let plain = slashed.strip_prefix("//?/").unwrap_or(&slashed);
        if let Some(share) = plain.strip_prefix("//") {
            let mut parts = share.splitn(3, '/');
            let mut next_is = |names: &[&str]| {
                parts
                    .next()
                    .is_some_and(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
            };
            if !next_is(&["wsl$", "wsl.localhost"]) || !next_is(&[&self.name]) {
                return refuse(
                    "is on a network share or in another distribution",
                    "use a folder on a drive or in the default distribution",
                );
            }
            let inside = normalize(parts.next().unwrap_or_default());
            let folder = format!("{inside}/");
            if INTEROP.starts_with(&folder) || folder.starts_with(INTEROP) {
                return refuse(
                    "would let the command start Windows programs",
                    "grant a narrower folder",
                );
            }
            return Ok(inside);
        }
        match split_drive(plain) {
            Some((letter, rest)) if rest.starts_with('/') => {
                Ok(format!("{}{letter}{}", self.drives, normalize(rest)))
            }
            // The Linux sbx would take a leading `~` for its own home.
            None if !plain.starts_with('/') => Ok(format!("./{plain}")),
            _ => refuse("depends on the current drive", r"write it in full, such as C:\data"),
        }
    }

    /// A variable's value. One that is an absolute path, or a list of them, is translated.
    pub(crate) fn value(&self, value: &str) -> String {
        let translate = |item| split_drive(item).and_then(|_| self.path(item).ok());
        let paths: Option<Vec<_>> = value.split_terminator(';').map(translate).collect();
        paths.map_or_else(|| value.to_owned(), |paths| paths.join(":"))
    }

    /// A pattern that starts at a drive is translated, and any other is the same on both sides.
    pub(crate) fn glob(&self, pattern: &str) -> Result<String, Error> {
        if split_drive(pattern).is_some() || pattern.starts_with('/') || pattern.starts_with(r"\\")
        {
            self.path(pattern)
        } else if pattern.contains('\\') {
            let what = format_args!("the pattern {pattern}, whose backslash could mean two things");
            Err(cannot_pass(what, "separate folders with /"))
        } else {
            Ok(pattern.to_owned())
        }
    }
}
