//! `sbx secret`.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use nix::sys::termios::{LocalFlags, SetArg, tcgetattr, tcsetattr};
use sbx_exec::{Error, ErrorKind};
use sbx_project::Context;
use serde_json::json;

use super::table;
use crate::output;

/// Linux refuses a variable of 128 KiB, name included.
const MAX_BYTES: usize = 127 << 10;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum SecretCommand {
    /// Store a value from standard input or a prompt
    Set {
        /// Its name
        name: String,
        /// Taken only to be refused, since clap's own error would repeat it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<std::ffi::OsString>,
    },
    /// List the names
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove a secret
    Rm {
        /// Its name
        name: String,
    },
}

impl SecretCommand {
    pub(super) fn execute(self, context: &Context) -> Result<(), Error> {
        let store = context.secrets();
        match self {
            Self::Set { name, value } if !value.is_empty() || name.contains('=') => {
                Err(Error::new(
                    ErrorKind::Invalid,
                    "a value on the command line can be seen by other users",
                    "run `sbx secret set NAME`, and type the value or pipe it in",
                ))
            }
            Self::Set { name, .. } => store.set(&name, &read_value()?),
            Self::List { json: true } => {
                let entries: Vec<_> =
                    store.list()?.iter().map(|name| json!({"name": name})).collect();
                table::print("secrets", &entries, &[], true)
            }
            Self::List { .. } => {
                output::print(store.list()?.into_iter().map(|name| name + "\n").collect::<String>())
            }
            Self::Rm { name } => store.remove(&name),
        }
    }
}

/// Without the byte order mark and last line ends that an editor or `echo` adds.
fn read_value() -> Result<Vec<u8>, Error> {
    let refuse = |message: &str, hint| Err(Error::new(ErrorKind::Invalid, message, hint));
    let mut bytes = Vec::new();
    let read = if io::stdin().is_terminal() {
        read_unseen(&mut bytes)
    } else {
        io::stdin().take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map(drop)
    };
    let text = sbx_config::decode("the value", &bytes);
    let value = text.as_ref().map_or(&*bytes, |text| text.as_bytes());
    let line_ends = value.iter().rev().take_while(|byte| b"\r\n".contains(byte)).count();
    let value = &value[..value.len() - line_ends];
    match read {
        Err(cause) => refuse(&format!("cannot read the value: {cause}"), "pipe it in"),
        _ if value.is_empty() => refuse("the value is empty", "type it, or pipe it in"),
        _ if bytes.len() > MAX_BYTES => refuse(
            "the value is over 127 KiB, too long for a variable",
            "share a file with --read instead",
        ),
        _ if value.contains(&0) => refuse(
            "the value holds a NUL byte, which no variable can",
            "save it as UTF-8, or encode it",
        ),
        _ => Ok(value.to_vec()),
    }
}

/// Echo goes off before the prompt, so that a quick paste is neither shown nor lost.
fn read_unseen(line: &mut Vec<u8>) -> io::Result<()> {
    let usual = tcgetattr(io::stdin())?;
    let mut unseen = usual.clone();
    unseen.local_flags = (usual.local_flags - LocalFlags::ECHO) | LocalFlags::ECHONL;
    tcsetattr(io::stdin(), SetArg::TCSAFLUSH, &unseen)?;
    let _ = write!(io::stderr(), "sbx: value (not shown): ");
    let read = io::stdin().lock().read_until(b'\n', line);
    tcsetattr(io::stdin(), SetArg::TCSANOW, &usual)?;
    read.map(drop)
}
