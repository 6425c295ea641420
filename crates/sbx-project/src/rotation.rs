//! Fetching the secrets that stay outside again while a sandbox runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sbx_config::{Resolver, SecretSource, Selection};
use sbx_exec::{Error, ErrorKind, Sandbox};
use sbx_policy::Origin;

use crate::context::Context;
use crate::options::Purpose;
use crate::resolver::StoredState;

/// A command may be slow, or ask for a password.
const COMMAND_MAX_AGE: Duration = Duration::from_secs(60);

pub(crate) fn keep_fresh(
    context: &Context,
    selection: &Selection<'_>,
    mut sandbox: Sandbox,
) -> Sandbox {
    for (variable, source, _) in selection.withheld_secrets() {
        let max_age = match source {
            SecretSource::File(path) if path.is_file() => Duration::ZERO,
            SecretSource::Store(_) => Duration::ZERO,
            SecretSource::Command(_) => COMMAND_MAX_AGE,
            // A variable never changes, and a pipe has been read.
            _ => continue,
        };
        let (context, source) = (context.clone(), source.clone());
        let project = sandbox.policy().project().to_owned();
        let in_project = script_in(&context, &project, &source);
        sandbox = sandbox.rotate_secret(variable, max_age, move || match &in_project {
            None => fetch(&context, &project, &source),
            Some(script) => Err(Error::new(
                ErrorKind::Forbidden,
                format!("the secret {source} is not fetched again, since the sandbox can change {script:?}"),
                "move that out of the project",
            )),
        });
    }
    sandbox
}

fn fetch(context: &Context, project: &Path, source: &SecretSource) -> Result<OsString, Error> {
    // By now the project is not as the user knew it, so a command runs in the home.
    let origin = Origin::Default("fetched again");
    StoredState { context, purpose: Purpose::Run }.secret(project, source, &origin)
}

/// What a command names in the project.
fn script_in(context: &Context, project: &Path, source: &SecretSource) -> Option<PathBuf> {
    let (SecretSource::Command(command), Ok(project)) = (source, project.canonicalize()) else {
        return None;
    };
    let command = command.replace("${HOME}", "~").replace("$HOME", "~");
    let words = command.split(|it: char| it.is_whitespace() || "'\";|&<>()=".contains(it));
    let mut paths = words
        .filter(|word| word.contains(['/', '.']))
        .map(|word| context.cwd.join(context.expand(word.as_ref())));
    paths.find(|path| path.canonicalize().is_ok_and(|real| real.starts_with(&project)))
}
