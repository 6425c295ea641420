//! The part of the user's git configuration that a commit needs and that holds no credential.

use std::path::{Path, PathBuf};

use crate::config::{self, MAX_INCLUDE_DEPTH, Setting};
use crate::{Global, edits, small_file};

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

impl Global {
    /// Files for a private home, by their path within it, with which git commits under the user's
    /// name and ignores what it ignores outside. `git_dir` selects conditional includes.
    pub fn home_files(&self, git_dir: Option<&Path>) -> Vec<(PathBuf, Vec<u8>)> {
        let mut settings = Vec::new();
        for path in &self.roots {
            self.collect(path, git_dir, MAX_INCLUDE_DEPTH, &mut settings);
        }
        let mut files = Vec::new();
        for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")]
        {
            let path = config::last(&settings, key)
                .map_or_else(|| self.xdg_dir.join(name), |it| it.path(&self.home, &self.home));
            files.extend(
                small_file::read(&path).map(|text| (Path::new(".config/git").join(name), text)),
            );
        }
        settings.retain(|setting| KEPT.iter().any(|key| setting.is(key)));
        let kept = edits::render(&edits::table(&settings)).filter(|text| !text.is_empty());
        kept.map(|text| (".gitconfig".into(), text)).into_iter().chain(files).collect()
    }

    fn collect(&self, path: &Path, git_dir: Option<&Path>, depth: usize, all: &mut Vec<Setting>) {
        let folder = path.parent().unwrap_or(path);
        for setting in self.files.get(path).into_iter().flatten() {
            let condition = setting.section.subsection.as_deref().map(String::from_utf8_lossy);
            if !setting.is_include() {
                all.push(setting.clone());
            } else if depth > 0
                && condition.is_none_or(|it| holds(&it, folder, &self.home, git_dir))
            {
                self.collect(&setting.path(folder, &self.home), git_dir, depth - 1, all);
            }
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
