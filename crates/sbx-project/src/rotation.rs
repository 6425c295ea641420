//! Fetching the secrets that stay outside again while a sandbox runs.

use std::time::Duration;

use sbx_config::{SecretSource, Selection};
use sbx_exec::{Error, ErrorKind, Policy, Sandbox};
use sbx_policy::{Origin, Written};

use crate::context::Context;
use crate::resolver;

/// Too short to notice, and long enough to spare most requests of a quick series.
const FILE_MAX_AGE: Duration = Duration::from_millis(5);
/// A command may be slow.
const COMMAND_MAX_AGE: Duration = Duration::from_secs(60);

pub(crate) fn keep_fresh(
    context: &Context,
    selection: &Selection<'_>,
    mut sandbox: Sandbox,
) -> Sandbox {
    for (variable, source) in selection.withheld_secrets() {
        let (max_age, risk) = match source {
            SecretSource::File(path) if path.is_file() => (FILE_MAX_AGE, None),
            SecretSource::Store(_) => (FILE_MAX_AGE, None),
            SecretSource::Command(command) => match risk_of(command, context, sandbox.policy()) {
                None => (COMMAND_MAX_AGE, None),
                // It is only worth a word once a server has turned the value down.
                risk => (Duration::MAX, risk),
            },
            // A variable never changes, and a pipe has been read.
            _ => continue,
        };
        let (context, source) = (context.clone(), source.clone());
        let project = sandbox.policy().project().to_owned();
        sandbox = sandbox.rotate_secret(variable, max_age, move || match risk {
            None => resolver::fetch(
                &context,
                &project,
                (&source, &Origin::Default("fetched again")),
                true,
            ),
            Some(risk) => Err(Error::new(
                ErrorKind::Forbidden,
                format!("the secret {source} is not fetched again, since {risk}"),
                "start the run again, or keep the value in a file: or store: source",
            )),
        });
    }
    sandbox
}

/// Why the host might run what the sandbox has written, if it ran `command` again.
fn risk_of(command: &str, context: &Context, policy: &Policy) -> Option<&'static str> {
    let is_plain = |letter: char| letter.is_alphanumeric() || " -_./:@=,+~|".contains(letter);
    let project = policy.project().canonicalize().unwrap_or_default();
    let is_in_project = |word: &str| {
        let places =
            [&context.cwd, &context.user.home].map(|dir| dir.join(context.expand(word.as_ref())));
        !["", "."].contains(&word)
            && places
                .iter()
                .flat_map(|place| place.canonicalize())
                .any(|real| real.starts_with(&project))
    };
    let writes_elsewhere =
        |it| matches!(it, Written::Grant("--write", _) | Written::WritableBind(..));
    if !command.chars().all(is_plain) {
        Some("it has quotes, variables or the like, which could name a file of the sandbox's")
    } else if command.split([' ', '=', ',', '|', '@']).any(is_in_project) {
        Some("it names a file in the project")
    } else {
        policy
            .written()
            .any(writes_elsewhere)
            .then_some("the sandbox can write outside the project")
    }
}
