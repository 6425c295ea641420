//! Telling which of the user's settings a sandbox lacks. They are read again for that, so that a run
//! with nothing to tell pays nothing.

use std::path::Path;
#[cfg(unix)]
use std::time::SystemTime;

use sbx_git::{Carried, DotGit, Global};
use sbx_policy::Plan;
use sbx_settings::LeftOut;

use crate::host::Caller;
use crate::settings;

fn of_git(plan: &Plan, caller: &Caller, git_dir: Option<&Path>) -> Carried {
    let global = Global::read(|name| caller.env.get(name), &caller.user.home);
    settings::of_git(&global, plan.project(), git_dir, plan.policy())
}

/// Each setting that stays outside, with what would let it in.
pub(crate) fn all(plan: &Plan, caller: &Caller) -> Vec<(String, String)> {
    let provided =
        settings::of_tools((&caller.env, &caller.user.home), plan.policy(), |user, to| {
            user.files(plan.project(), to);
            user.variables(to);
        });
    let is_named = |name: &str| plan.policy().env().any(|(named, ..)| named == name);
    let is_granted = |file: &Path| plan.rule_for(file).is_some_and(|it| it.origin.is_explicit());
    let in_words = |left_out| match left_out {
        LeftOut::Credentials(file) => (!is_granted(&file)).then(|| {
            (
                format!("the credentials in {}", file.display()),
                format!("--read {}", sbx_argv::quote(&file)),
            )
        }),
        LeftOut::TooLarge(file) => {
            Some((format!("{}, which has 4 MiB or more", file.display()), "trim that file".into()))
        }
        LeftOut::Unreadable(file) => Some((
            format!("{}, which cannot be parsed", file.display()),
            "correct that file".into(),
        )),
        LeftOut::Redirected(file) => Some((
            format!("{}, since a command could have made its link", file.display()),
            "name the file itself".into(),
        )),
        LeftOut::Variable(name) => {
            (!is_named(&name)).then(|| (format!("the credential in {name}"), format!("-e {name}")))
        }
    };
    let git = of_git(plan, caller, DotGit::of(plan.project()).git_dir.as_deref());
    let git = git
        .lacks_credentials
        .then(|| ("git's credentials".into(), "--ssh-agent or --github-token".into()));
    provided.left_out.into_iter().filter_map(in_words).chain(git).collect()
}

/// What commits lack, if the project has had one since `began`.
#[cfg(unix)]
pub(crate) fn of_commits(plan: &Plan, caller: &Caller, began: SystemTime) -> Vec<String> {
    let Some(git_dir) = DotGit::of(plan.project()).git_dir else { return Vec::new() };
    let inner = git_dir.strip_prefix(plan.project()).ok();
    let held = plan.policy().cow_layer().zip(inner).map(|(layer, it)| layer.join("upper").join(it));
    if !sbx_git::has_commit_since(held.as_ref().unwrap_or(&git_dir), began) {
        return Vec::new();
    }
    let lacking = of_git(plan, caller, Some(&git_dir)).lacking;
    lacking.iter().map(|lack| format!("commits made in the sandbox {lack}")).collect()
}
