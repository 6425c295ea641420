//! `sbx doctor`: what this host is, which engines start on it, and what to do about the others.

mod client;
mod daemon;
mod engines;
mod host;
mod text;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use sbx_exec::{Error, ErrorKind};
use sbx_project::Context;
use serde_json::json;

use crate::{observer, output};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Commands {
    /// Try each engine on this host, and say why one cannot start and what to do about it
    Doctor {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
    },
}

impl Commands {
    /// Reads no configuration, so that a broken file cannot be in the way.
    pub(crate) fn execute(self) -> Result<i32, Error> {
        let Self::Doctor { json } = self;
        output::documented(json, Self::examine(json))
    }

    fn examine(json: bool) -> Result<i32, Error> {
        if let Some(path) = observer::context().ok().as_ref().and_then(path_without_project) {
            return run_again(json, path);
        }
        let scratch = scratch_project().map_err(|cause| {
            let message = format!("cannot make a scratch project: {cause}");
            Error::new(ErrorKind::Setup, message, "set TMPDIR to a folder that you can write")
        })?;
        let (engines, auto) = engines::try_all(scratch.path());
        let host = host::inspect(scratch.path());
        output::print(match json {
            true => format!(
                "{}\n",
                json!({"version": 1, "host": host, "engines": engines, "auto": auto})
            ),
            false => text::render(&host, &engines, auto),
        })?;
        Ok(i32::from(auto.is_none()))
    }
}

/// It holds a file that a run protects, so that the report shows which engines cannot.
fn scratch_project() -> std::io::Result<tempfile::TempDir> {
    let project = tempfile::Builder::new().prefix("sbx-doctor-").tempdir()?;
    std::fs::write(project.path().join("sbx.toml"), "")?;
    Ok(project)
}

/// `PATH` without its folders in the user's project, if it has any. A sandbox may have written a
/// `bwrap` or `docker` there, and a run in the scratch project would not know to pass it over.
fn path_without_project(context: &Context) -> Option<OsString> {
    let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let project = real(&context.project(None));
    let outside = context.env.outside(&project);
    let loses_some = outside.search_path().count() < context.env.search_path().count();
    let is_project = project.parent().is_some()
        && !real(&context.user.home).starts_with(&project)
        && !["/usr", "/bin"].iter().any(|system| project.starts_with(system));
    (is_project && loses_some)
        .then(|| outside.get("PATH").unwrap_or("/usr/bin:/bin".as_ref()).into())
}

fn run_again(json: bool, path: OsString) -> Result<i32, Error> {
    let status = std::env::current_exe().and_then(|sbx| {
        Command::new(sbx).arg("doctor").args(json.then_some("--json")).env("PATH", path).status()
    });
    status.map(|status| status.code().unwrap_or(125)).map_err(|cause| {
        let message = format!("cannot start sbx again: {cause}");
        Error::new(ErrorKind::Setup, message, "run `sbx doctor` from your home directory")
    })
}
