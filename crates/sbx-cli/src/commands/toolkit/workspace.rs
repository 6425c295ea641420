//! `sbx workspace`.

use std::path::PathBuf;

use sbx_exec::{Error, ErrorKind};
use sbx_project::{Context, workspaces};
use sbx_workspace::Workspace;
use serde_json::{Value, json};

use super::table;
use crate::options::PolicyOptions;
use crate::output;
use crate::prompt;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum WorkspaceCommand {
    /// Create a workspace; the options become its stored policy
    Create {
        /// Its name
        name: String,
        /// Keep its files in this existing folder, which sbx never deletes
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
        #[command(flatten)]
        policy: Box<PolicyOptions>,
    },
    /// List the workspaces
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a workspace's folders, image and stored policy
    Show {
        /// The workspace
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Change the stored policy; another image discards what was installed
    Set {
        /// The workspace
        name: String,
        /// First remove an option, or one variable as env.NAME or secret.NAME
        #[arg(long, value_name = "KEY")]
        unset: Vec<String>,
        #[command(flatten)]
        policy: Box<PolicyOptions>,
    },
    /// Discard installed packages, caches and /tmp; keep the files and the policy
    Reset {
        /// The workspace
        name: String,
    },
    /// Delete a workspace, with its files unless they are in a folder of yours
    Rm {
        /// The workspace
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

impl WorkspaceCommand {
    pub(super) fn execute(self, context: &Context) -> Result<(), Error> {
        let store = context.workspaces();
        match self {
            Self::Create { name, path, policy } => {
                workspaces::create(context, &name, path.as_deref(), &policy.settings()?)
            }
            Self::List { json } => {
                let entry = |name: &String| match store.get(name) {
                    Ok(workspace) => describe(&workspace),
                    Err(error) => table::damaged(name, &error),
                };
                let entries: Vec<_> = store.list()?.iter().map(entry).collect();
                table::print("workspaces", &entries, &["name", "image", "created", "path"], json)
            }
            Self::Show { name, json } => show(&store.get(&name)?, json),
            Self::Set { name, unset, policy } => {
                workspaces::set(context, &name, &unset, &policy.settings()?)
            }
            Self::Reset { name } => store.reset(&name).map(drop),
            Self::Rm { name, yes } => remove(context, &name, yes),
        }
    }
}

fn describe(workspace: &Workspace) -> Value {
    json!({
        "name": workspace.name(),
        "created": output::time(workspace.created()),
        "path": workspace.files().to_string_lossy(),
        "owns_files": workspace.owns_files(),
        "tmp": workspace.tmp().to_string_lossy(),
        "image": workspace.image(),
        "generation": workspace.generation().map(|id| id.as_str()),
        "policy": workspace.policy().parse::<toml::Table>().ok(),
    })
}

fn show(workspace: &Workspace, as_json: bool) -> Result<(), Error> {
    let mut entry = describe(workspace);
    if as_json {
        entry["version"] = json!(1);
        return output::print(format!("{entry}\n"));
    }
    let facts = ["name", "created", "path", "tmp", "image", "generation"]
        .map(|key| format!("{key:12}{}\n", table::cell(key, &entry)));
    let gap = if workspace.policy().is_empty() { "" } else { "\n" };
    output::print(facts.concat() + gap + workspace.policy())
}

fn remove(context: &Context, name: &str, is_sure: bool) -> Result<(), Error> {
    let store = context.workspaces();
    let kept = match store.get(name) {
        Ok(workspace) => (!workspace.owns_files()).then(|| workspace.files()),
        Err(error) if !store.list()?.iter().any(|known| known == name) => return Err(error),
        // A damaged one can still be removed.
        Err(_) => None,
    };
    let question = match &kept {
        Some(path) => format!("delete the workspace {name:?}? Its files in {path:?} stay."),
        None => format!("delete the workspace {name:?} and all its files?"),
    };
    if !(is_sure || prompt::is_possible() && prompt::confirm(&question, false)) {
        let message = format!("the workspace {name:?} was not removed");
        return Err(Error::new(
            ErrorKind::Invalid,
            message,
            "to remove it, answer yes on a terminal or pass --yes",
        ));
    }
    store.remove(name)
}
