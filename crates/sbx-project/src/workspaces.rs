//! Creating, copying and restoring workspaces, and changing their stored policies.

use std::path::Path;

use sbx_config::{Setting, merge_stored, portable_stored, remove_stored};
use sbx_exec::{Error, ErrorKind, Policy, Sandbox};
use sbx_rootfs::Image;
use sbx_workspace::{NewWorkspace, Workspace};

use crate::context::Context;
use crate::images::{self, golden_name};
use crate::options::ConfigFiles;

/// Creates a workspace whose stored policy is `flags`. Its files are in `path`, if that is given.
pub fn create(
    context: &Context,
    name: &str,
    path: Option<&Path>,
    flags: &[Setting],
) -> Result<(), Error> {
    let mut flags = with_home(context, flags);
    let store = context.workspaces();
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

/// Takes the keys `unset` out of a stored policy, and adds `flags`.
pub fn set(
    context: &Context,
    name: &str,
    unset: &[String],
    flags: &[Setting],
) -> Result<(), Error> {
    if unset.is_empty() && flags.is_empty() {
        let hint = "give an option such as `--net host`, or `--unset KEY`";
        return Err(Error::new(ErrorKind::Invalid, "there is nothing to set", hint));
    }
    let flags = with_home(context, flags);
    let edit = |stored: &str| merge_stored(&remove_stored(stored, unset)?, &flags, &context.cwd);
    let store = context.workspaces();
    let workspace = store.get(name)?;
    let policy = effective(context, name, &edit(workspace.policy())?)?;
    let moves =
        flags.iter().any(|flag| flag.key() == "image") || unset.iter().any(|key| key == "image");
    if moves && policy.image() != workspace.image() {
        store.set_image(name, image_of(context, &policy)?.as_ref())?;
    }
    store.update_policy(name, edit).map(drop)
}

/// Keeps the workspace as it is now.
pub fn snapshot(context: &Context, name: &str, snapshot: &str) -> Result<(), Error> {
    context.workspaces().snapshot(name, snapshot, &|it| portable_policy(context, it))?;
    mention_held(context, name)
}

/// Makes the workspace `new` from a snapshot, or from the workspace as it is now.
pub fn fork(context: &Context, name: &str, snapshot: Option<&str>, new: &str) -> Result<(), Error> {
    context.workspaces().fork(name, snapshot, new, &|it| portable_policy(context, it))?;
    if snapshot.is_none() { mention_held(context, name) } else { Ok(()) }
}

/// Goes back to a snapshot. What is held of the present files goes with them.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub fn restore(context: &Context, name: &str, snapshot: &str) -> Result<(), Error> {
    let workspace = context.workspaces().restore(name, snapshot)?;
    #[cfg(target_os = "linux")]
    crate::held::Held::of(context, &workspace.files())?.discard(&[])?;
    Ok(())
}

/// What hides or grants one of the workspace's files must do so in a copy.
fn portable_policy(context: &Context, workspace: &Workspace) -> Result<String, Error> {
    portable_stored(workspace.policy(), &workspace.files(), &context.user.home)
}

/// Held changes are not in the files, and so not in their copy.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn mention_held(context: &Context, name: &str) -> Result<(), Error> {
    #[cfg(target_os = "linux")]
    if let Ok(review) = crate::held::Held::of(context, &context.workspaces().get(name)?.files())
        .and_then(|held| held.review(&[]))
        && let Some(change) = review.changes().first()
    {
        context.notice(&format!(
            "the copy lacks what is held of {}; to have it in the next, run `sbx apply -w {name} --allow-protected`",
            change.name()
        ));
    }
    Ok(())
}

fn with_home(context: &Context, flags: &[Setting]) -> Vec<Setting> {
    flags.iter().map(|flag| flag.clone().with_home(Some(&context.user.home))).collect()
}

/// What a run would get from the user's configuration and `stored`, if they go together.
fn effective(context: &Context, name: &str, stored: &str) -> Result<Policy, Error> {
    let sources = context.sources(&context.cwd, &ConfigFiles::User);
    let config = sources.stored(format!("workspace {name}"), stored).load()?;
    let selection = config.select(None)?;
    if selection.cow() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "--cow does not apply to a workspace",
            "leave it out",
        ));
    }
    selection.preview()
}

fn image_of(context: &Context, policy: &Policy) -> Result<Option<Image>, Error> {
    golden_name(context, policy)?
        .map(|name| images::open(context, name, policy.engines()))
        .transpose()
}
