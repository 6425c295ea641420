//! `sbx workspace`.

use std::path::PathBuf;

use sbx_exec::{Error, ErrorKind};
use sbx_project::{Context, workspaces};
use sbx_workspace::WorkspaceStore;
use serde_json::{Value, json};

use super::table;
#[cfg(target_os = "linux")]
use crate::observer;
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
        /// Print the workspace as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        policy: Box<PolicyOptions>,
    },
    /// List the workspaces
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a workspace's folders, image, snapshots and stored policy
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
    /// Keep a workspace's root, caches, /tmp and files as they are now
    Snapshot {
        /// The workspace
        name: String,
        /// What to call the snapshot
        snapshot: String,
        /// Print the workspace as JSON
        #[arg(long)]
        json: bool,
    },
    /// Put a workspace back as it was at a snapshot; the policy stays
    Restore {
        /// The workspace
        name: String,
        /// The snapshot
        snapshot: String,
        /// Print the workspace as JSON
        #[arg(long)]
        json: bool,
    },
    /// Make an independent workspace from another, or from one of its snapshots
    Fork {
        /// What to start from
        #[arg(value_name = "NAME[@SNAPSHOT]")]
        source: String,
        /// The new workspace's name
        new: String,
        /// Print the new workspace as JSON
        #[arg(long)]
        json: bool,
    },
    /// Discard installed packages, caches and /tmp; keep the files, the policy and the snapshots
    Reset {
        /// The workspace
        name: String,
    },
    /// Delete a snapshot, or a workspace with its files unless they are in a folder of yours
    Rm {
        /// What to delete
        #[arg(value_name = "NAME[@SNAPSHOT]")]
        name: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Print what was deleted as JSON
        #[arg(long)]
        json: bool,
    },
}

impl WorkspaceCommand {
    pub(super) fn prints_json(&self) -> bool {
        match self {
            Self::Create { json, .. }
            | Self::List { json }
            | Self::Show { json, .. }
            | Self::Snapshot { json, .. }
            | Self::Restore { json, .. }
            | Self::Fork { json, .. }
            | Self::Rm { json, .. } => *json,
            Self::Set { .. } | Self::Reset { .. } => false,
        }
    }

    pub(super) fn execute(self, context: Context) -> Result<(), Error> {
        #[cfg(target_os = "linux")]
        let context = context.with_rights(enter_user_namespace);
        let (context, store, as_json) = (&context, context.workspaces(), self.prints_json());
        let tell =
            |name: &str| if as_json { output::document(describe(&store, name)?) } else { Ok(()) };
        match self {
            Self::Create { name, path, policy, .. } => {
                workspaces::create(context, &name, path.as_deref(), &policy.settings()?)?;
                tell(&name)
            }
            Self::List { json } => {
                let entry = |name: &String| {
                    describe(&store, name).unwrap_or_else(|error| table::damaged(name, &error))
                };
                let entries: Vec<_> = store.list()?.iter().map(entry).collect();
                table::print("workspaces", &entries, &["name", "image", "created", "path"], json)
            }
            Self::Show { name, json: true } => tell(&name),
            Self::Show { name, json: false } => show(&store, &name),
            Self::Set { name, unset, policy } => {
                workspaces::set(context, &name, &unset, &policy.settings()?)
            }
            Self::Snapshot { name, snapshot, .. } => {
                workspaces::snapshot(context, &name, &snapshot).and_then(|()| tell(&name))
            }
            Self::Restore { name, snapshot, .. } => {
                workspaces::restore(context, &name, &snapshot).and_then(|()| tell(&name))
            }
            Self::Fork { source, new, .. } => {
                let (name, snapshot) = split(&source);
                workspaces::fork(context, name, snapshot, &new).and_then(|()| tell(&new))
            }
            Self::Reset { name } => store.reset(&name).map(drop),
            Self::Rm { name, yes, json } => {
                remove(&store, split(&name), yes)?;
                if json { output::document(json!({"name": name})) } else { Ok(()) }
            }
        }
    }
}

/// There this process has the rights of root over all that its sandboxes have written.
#[cfg(target_os = "linux")]
fn enter_user_namespace() -> bool {
    use std::sync::atomic::{AtomicBool, Ordering};
    static IS_FIRST: AtomicBool = AtomicBool::new(true);
    IS_FIRST.swap(false, Ordering::Relaxed)
        && observer::context().is_ok_and(|Context { user, .. }| {
            user.uid != 0 && sbx_launch::unix::enter_user_namespace(&user.name, user.uid)
        })
}

fn split(source: &str) -> (&str, Option<&str>) {
    source.split_once('@').map_or((source, None), |(name, snapshot)| (name, Some(snapshot)))
}

fn describe(store: &WorkspaceStore, name: &str) -> Result<Value, Error> {
    let workspace = store.get(name)?;
    let snapshot = |snapshot: &String| match store.get_snapshot(name, snapshot) {
        Ok(found) => json!({"name": snapshot, "created": output::time(found.created())}),
        Err(error) => table::damaged(snapshot, &error),
    };
    Ok(json!({
        "name": workspace.name(),
        "created": output::time(workspace.created()),
        "path": workspace.files().to_string_lossy(),
        "owns_files": workspace.owns_files(),
        "tmp": workspace.tmp().to_string_lossy(),
        "image": workspace.image(),
        "generation": workspace.generation().map(|id| id.as_str()),
        "policy": workspace.policy().parse::<toml::Table>().ok(),
        "snapshots": Vec::from_iter(store.snapshots(name)?.iter().map(snapshot)),
    }))
}

fn show(store: &WorkspaceStore, name: &str) -> Result<(), Error> {
    let (entry, workspace) = (describe(store, name)?, store.get(name)?);
    let mut text = ["name", "created", "path", "tmp", "image", "generation"]
        .map(|key| format!("{key:12}{}\n", table::cell(key, &entry)))
        .concat();
    for snapshot in entry["snapshots"].as_array().into_iter().flatten() {
        let [name, created] = ["name", "created"].map(|key| table::cell(key, snapshot));
        text += &format!("snapshot    {name} ({created})\n");
    }
    let gap = if workspace.policy().is_empty() { "" } else { "\n" };
    output::print(text + gap + workspace.policy())
}

fn remove(
    store: &WorkspaceStore,
    (name, snapshot): (&str, Option<&str>),
    is_sure: bool,
) -> Result<(), Error> {
    let kept = match store.get(name) {
        Ok(workspace) => (!workspace.owns_files()).then(|| workspace.files()),
        Err(error) if !store.list()?.iter().any(|known| known == name) => return Err(error),
        // A damaged one can still be removed.
        Err(_) => None,
    };
    let subject = match snapshot {
        Some(snapshot) => format!("the snapshot {snapshot:?} of {name:?}"),
        None => format!("the workspace {name:?}"),
    };
    let question = match &kept {
        _ if snapshot.is_some() => format!("delete {subject}?"),
        Some(path) => format!("delete {subject} and its snapshots? Its files in {path:?} stay."),
        None => format!("delete {subject}, its snapshots and all its files?"),
    };
    if !(is_sure || prompt::is_possible() && prompt::confirm(&question, false)) {
        let hint = "to remove it, answer yes on a terminal or pass --yes";
        return Err(Error::new(ErrorKind::Invalid, format!("{subject} was not removed"), hint));
    }
    snapshot.map_or_else(|| store.remove(name), |snapshot| store.remove_snapshot(name, snapshot))
}
