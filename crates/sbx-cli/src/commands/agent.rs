//! `sbx agent`.

use std::ffi::OsString;

use sbx_exec::{Error, ErrorKind};
use sbx_project::agents::{self, Session};
use serde_json::{Value, json};

use super::run::{self, Reporting};
use crate::options::SandboxOptions;
use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Agent {
    /// claude, codex, gemini, opencode, aider, or a profile of your own
    #[arg(required_unless_present = "list")]
    name: Option<String>,
    /// The agent's own arguments
    #[arg(value_name = "ARG", last = true)]
    args: Vec<OsString>,
    /// List the profiles
    #[arg(long, conflicts_with_all = ["name", "args"])]
    list: bool,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    options: SandboxOptions,
}

impl Agent {
    pub(crate) fn execute(self) -> Result<i32, Error> {
        let Some(name) = &self.name else {
            return output::documented(self.reporting.json, list(self.reporting.json));
        };
        self.reporting.deliver(|| {
            let (session, project) =
                Session::open(observer::context()?, name, self.options.parse()?)?;
            let outcome = run::in_project(&self.reporting, project, |sandbox| {
                session.command(sandbox, &self.args)
            });
            let outcome = outcome.map_err(|error| match &session.agent().install {
                Some(install) if error.kind() == ErrorKind::NotFound => Error::new(
                    error.kind(),
                    error.message(),
                    format!("install it with `{install}`"),
                ),
                _ => error,
            });
            session.finish();
            outcome
        })
    }
}

fn list(is_json: bool) -> Result<i32, Error> {
    let context = observer::context()?;
    let agents = agents::all(&context)?;
    let is_installed =
        |agent: &sbx_config::Agent| context.env.programs(&agent.command[0]).next().is_some();
    if is_json {
        let entry = |agent: &sbx_config::Agent| {
            let file = agent.file.as_ref().map(|file| file.to_string_lossy());
            json!({"name": agent.name, "description": agent.description, "installed": is_installed(agent), "file": file})
        };
        let agents: Value = agents.iter().map(entry).collect();
        return output::document(json!({"agents": agents})).map(|()| 0);
    }
    let row = |agent: &sbx_config::Agent| {
        let state = if is_installed(agent) { "installed" } else { "not installed" };
        let source =
            agent.file.as_ref().map_or("built in".into(), |file| file.display().to_string());
        [agent.name.clone(), agent.description.clone(), state.into(), source]
    };
    output::print(output::columns(&Vec::from_iter(agents.iter().map(row))).concat()).map(|()| 0)
}
