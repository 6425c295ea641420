//! Work that is left to a new sbx. To reach the files of mapped users it enters a user namespace,
//! which a process with threads cannot.

use std::process::{Command, Stdio};

use serde::Deserialize;

use super::fault::Fault;

#[derive(Deserialize)]
struct Document {
    error: Reported,
}

#[derive(Deserialize)]
struct Reported {
    kind: String,
    message: String,
    hint: String,
}

/// Runs `sbx SUBCOMMAND WORDS`, and gives its notices.
pub(super) fn run(subcommand: &str, words: &[&str]) -> Result<Vec<String>, Fault> {
    let failed = |cause| Fault::system("start sbx", cause);
    let program = match cfg!(target_os = "linux") {
        true => "/proc/self/exe".into(),
        false => std::env::current_exe().map_err(failed)?,
    };
    let mut sbx = Command::new(program);
    let output = sbx.arg(subcommand).args(words).stdin(Stdio::null()).output().map_err(failed)?;
    let said = String::from_utf8_lossy(&output.stderr);
    match serde_json::from_slice(&output.stdout) {
        _ if output.status.success() => {
            Ok(said.lines().map(|line| line.trim_start_matches("sbx: ").into()).collect())
        }
        Ok(Document { error }) => Err(Fault::new(&error.kind, error.message, &error.hint)),
        Err(_) => Err(Fault::system("run sbx", format_args!("{}: {said}", output.status))),
    }
}
