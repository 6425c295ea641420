//! `sbx workspace`.

use std::path::{Path, PathBuf};

use sbx_config::{Setting, merge_stored};
use sbx_exec::{Error, ErrorKind, Policy, Sandbox};
use sbx_rootfs::Image;
use sbx_workspace::{NewWorkspace, Workspace};
use serde_json::{Value, json};

use super::{asking, table};
use crate::context::Context;
use crate::options::{PolicyOptions, SourceOptions};
use crate::output;
use crate::storage::roots::{building, golden_name, workspaces};

#[derive(clap::Subcommand)]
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
        let store = workspaces(context);
        match self {
            Self::Create { name, path, policy } => {
                create(context, &name, path.as_deref(), policy.settings(&context.user.home)?)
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
                set(context, &name, &unset, &policy.settings(&context.user.home)?)
            }
            Self::Reset { name } => store.reset(&name).map(drop),
            Self::Rm { name, yes } => remove(context, &name, yes),
        }
    }
}

pub(super) fn create(
    context: &Context,
    name: &str,
    path: Option<&Path>,
    mut flags: Vec<Setting>,
) -> Result<(), Error> {
    let store = workspaces(context);
    store.check_free(name)?;
    let path = path.map(|path| context.project(Some(path)));
    if let Some(path) = &path {
        // The rules for any project: not home, not above it, and apart from sbx's state.
        Sandbox::new(Policy::builder(path).toolchains(false).build()?).map_err(|error| {
            Error::new(error.kind(), error.message(), "give --path an existing folder of its own")
        })?;
    }
    let policy = effective(context, name, &merge_stored("", &flags, &context.cwd)?)?;
    let image = image_of(context, &policy)?;
    // An image from the configuration stays the workspace's, whatever that says later.
    flags.extend(image.as_ref().map(|image| Setting::Image(image.name().into())));
    let mut new = NewWorkspace::named(name).policy(merge_stored("", &flags, &context.cwd)?);
    new = path.into_iter().fold(new, NewWorkspace::path);
    store.create(image.iter().fold(new, NewWorkspace::image)).map(drop)
}

fn set(context: &Context, name: &str, unset: &[String], flags: &[Setting]) -> Result<(), Error> {
    if unset.is_empty() && flags.is_empty() {
        let hint = "give an option such as `--net host`, or `--unset KEY`";
        return Err(Error::new(ErrorKind::Invalid, "there is nothing to set", hint));
    }
    let edit = |stored: &str| merge_stored(&without(stored, unset)?, flags, &context.cwd);
    let store = workspaces(context);
    let workspace = store.get(name)?;
    let policy = effective(context, name, &edit(workspace.policy())?)?;
    let moves =
        flags.iter().any(|flag| flag.key() == "image") || unset.iter().any(|key| key == "image");
    if moves && policy.image() != workspace.image() {
        store.set_image(name, image_of(context, &policy)?.as_ref())?;
    }
    store.update_policy(name, edit).map(drop)
}

/// What a run would get from the user's configuration and `stored`, if they go together.
fn effective(context: &Context, name: &str, stored: &str) -> Result<Policy, Error> {
    let options = SourceOptions { workspace: Some(name.into()), ..SourceOptions::default() };
    let sources = context.sources(&context.cwd, &options);
    let config = sources.stored(format!("workspace {name}"), stored).load()?;
    let selection = config.select(None)?;
    if selection.cow() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "--cow does not apply to a workspace",
            "leave it out",
        ));
    }
    selection.builder()?.build()
}

fn image_of(context: &Context, policy: &Policy) -> Result<Option<Image>, Error> {
    golden_name(context, policy)?
        .map(|name| building::open(context, name, policy.engines()))
        .transpose()
}

fn without(stored: &str, keys: &[String]) -> Result<String, Error> {
    if keys.is_empty() {
        return Ok(stored.to_owned());
    }
    let mut table: toml::Table = stored.parse().map_err(|_| {
        Error::new(ErrorKind::Invalid, "the stored policy is damaged", "create the workspace anew")
    })?;
    for key in keys {
        let was_set = match key.split_once('.') {
            None => table.remove(&key.replace('-', "_")).is_some(),
            Some((list, name)) => {
                table.get_mut(list).and_then(toml::Value::as_array_mut).is_some_and(|items| {
                    let before = items.len();
                    items.retain(|item| {
                        item.as_str().and_then(|it| it.split('=').next()) != Some(name)
                    });
                    items.len() < before
                })
            }
        };
        if !was_set {
            let message = format!("the workspace does not set {key:?}");
            return Err(Error::new(ErrorKind::Invalid, message, "see `sbx workspace show`"));
        }
    }
    Ok(table.to_string())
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
    let store = workspaces(context);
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
    if !(is_sure || asking::is_possible() && asking::confirm(&question, false)) {
        let message = format!("the workspace {name:?} was not removed");
        return Err(Error::new(
            ErrorKind::Invalid,
            message,
            "to remove it, answer yes on a terminal or pass --yes",
        ));
    }
    store.remove(name)
}
