//! The part of the user's git configuration that a commit needs and that holds no credential.

use std::path::{Path, PathBuf};

use super::config::{self, MAX_INCLUDE_DEPTH, Setting};
use crate::{Environment, small_file};

/// Who commits, and what decides whether a file counts as changed.
const KEPT: &[&str] = &[
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "init.defaultbranch",
    "core.autocrlf",
    "core.eol",
    "core.filemode",
    "core.quotepath",
    "status.showuntrackedfiles",
    "pull.rebase",
    "safe.directory",
    "filter.lfs.clean",
    "filter.lfs.smudge",
    "filter.lfs.process",
    "filter.lfs.required",
];

/// Files for a private home, by their path within it, with which git commits under the user's
/// name and ignores what it ignores outside. `git_dir` selects conditional includes.
pub fn home_files(
    env: &Environment,
    home: &Path,
    git_dir: Option<&Path>,
) -> Vec<(PathBuf, Vec<u8>)> {
    let xdg = config::xdg_dir(env, home);
    let mut settings = Vec::new();
    for path in config::global_files(env, home) {
        read_with_includes(&path, home, git_dir, MAX_INCLUDE_DEPTH, &mut settings);
    }

    let kept =
        config::render(settings.iter().filter(|setting| KEPT.contains(&setting.key.as_str())));
    let mut files = Vec::from_iter((!kept.is_empty()).then(|| (".gitconfig".into(), kept)));
    for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")] {
        let path = config::last(&settings, key)
            .map_or_else(|| xdg.join(name), |setting| setting.path(home, home));
        files.extend(
            small_file::read(&path).map(|text| (Path::new(".config/git").join(name), text)),
        );
    }
    files
}

fn read_with_includes(
    path: &Path,
    home: &Path,
    git_dir: Option<&Path>,
    depth: usize,
    settings: &mut Vec<Setting>,
) {
    let folder = path.parent().unwrap_or(path);
    for setting in config::read(path) {
        if !setting.is_include() {
            settings.push(setting);
        } else if depth > 0
            && setting.condition().is_none_or(|condition| holds(condition, folder, home, git_dir))
        {
            read_with_includes(&setting.path(folder, home), home, git_dir, depth - 1, settings);
        }
    }
}

/// Whether a `gitdir:` condition holds. Other kinds never do.
fn holds(condition: &str, folder: &Path, home: &Path, git_dir: Option<&Path>) -> bool {
    let (Some((kind @ ("gitdir" | "gitdir/i"), pattern)), Some(git_dir)) =
        (condition.split_once(':'), git_dir)
    else {
        return false;
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut pattern = match pattern.split_once('/') {
        Some(("~", rest)) => format!("{}/{rest}", real(home).display()),
        Some((".", rest)) => format!("{}/{rest}", real(folder).display()),
        Some(("", _)) => pattern.to_owned(),
        _ => format!("*/{pattern}"),
    };
    if pattern.ends_with('/') {
        pattern.push('*');
    }
    let (pattern, git_dir) = (pattern.replace("/**/", "/*"), git_dir.to_string_lossy());
    match kind {
        "gitdir" => wildmatch::WildMatch::new(&pattern).matches(&git_dir),
        _ => wildmatch::WildMatch::new_case_insensitive(&pattern).matches(&git_dir),
    }
}
