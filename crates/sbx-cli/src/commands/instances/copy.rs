//! `sbx cp`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use sbx_config::parse_size;
use sbx_exec::{Error, ErrorKind};
use sbx_project::instances::{Entry, Name};
use serde_json::json;

use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Cp {
    /// A file or folder, as PATH or INSTANCE:PATH; `FOLDER/.` is its contents
    source: OsString,
    /// The copy, or an existing folder to put it in, on the other side
    target: OsString,
    /// Refuse to copy more than this out
    #[arg(long, value_name = "SIZE", default_value = "16g", value_parser = parse_size)]
    max_size: u64,
    /// Print the copy's path as JSON
    #[arg(long)]
    pub(super) json: bool,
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
        let (entry, on_host) = (|name| Entry::new(&context, name), |path| context.cwd.join(path));
        let copy = match (inside(&self.source), inside(&self.target)) {
            (None, Some((name, target))) => entry(name).copy_in(&on_host(&self.source), target),
            (Some((name, source)), None) => {
                entry(name).copy_out(&context, source, &on_host(&self.target), self.max_size)
            }
            _ => Err(Error::new(
                ErrorKind::Invalid,
                "exactly one side of a copy is INSTANCE:PATH",
                "write a path of the host's that has a colon as ./PATH",
            )),
        }?;
        if self.json {
            output::document(json!({"path": copy.to_string_lossy()}))?;
        }
        Ok(0)
    }
}
