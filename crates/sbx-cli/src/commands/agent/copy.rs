//! `sbx cp`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sbx_exec::{Error, ErrorKind};
use sbx_project::instances::{self, Entry, Name};

use crate::observer;

#[derive(clap::Args)]
pub(crate) struct Cp {
    /// A file or folder, as PATH or INSTANCE:PATH; `FOLDER/.` is its contents
    source: OsString,
    /// The copy, or an existing folder to put it in, on the other side
    target: OsString,
}

/// The instance and the path, if `word` has both. `./a:b` is a file of the host's.
fn inside(word: &OsStr) -> Option<(Name, &Path)> {
    let colon = word.as_bytes().iter().position(|byte| *byte == b':')?;
    let name = str::from_utf8(&word.as_bytes()[..colon]).ok()?.parse().ok()?;
    let path = OsStr::from_bytes(&word.as_bytes()[colon + 1..]);
    Some((name, if path.is_empty() { ".".as_ref() } else { path.as_ref() }))
}

impl Cp {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let context = observer::context()?;
        let connect = |name: Name| {
            let entry = Entry::new(&context, name);
            entry.require_alive().and_then(|()| entry.connect())
        };
        match (inside(&self.source), inside(&self.target)) {
            (None, Some((name, target))) => {
                instances::copy_in(&connect(name)?, &context.cwd.join(&self.source), target)
            }
            (Some((name, source)), None) => {
                instances::copy_out(&connect(name)?, source, &context.cwd.join(&self.target))
            }
            _ => Err(Error::new(
                ErrorKind::Invalid,
                "exactly one side of a copy is INSTANCE:PATH",
                "write a path of the host's that has a colon as ./PATH",
            )),
        }
        .map(|()| 0)
    }
}
