//! Changes that could make the host run something, and so need the user's explicit word.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use crate::pending::Pending;
use crate::scan::{self, Row};
use crate::stamp::Stamp;

/// Files that a tool on the host obeys when it finds them.
const OBEYED: &[&str] = &["sbx.toml", ".visor.yaml", ".visor.yml", ".envrc", ".mcp.json"];
/// Names in a git directory that hold commands or point git elsewhere.
const GIT_CONTROL: &[&str] = &[
    "hooks",
    "config",
    "config.worktree",
    "commondir",
    "gitdir",
    "attributes",
    "alternates",
    "http-alternates",
    "git-rebase-todo",
];

/// Why a change does not land unless the user says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// The host may run what it says: a git hook, a repository's config, `.envrc`.
    Protected,
    /// A device, or a file with the setuid or setgid bit.
    Special,
    /// A folder 256 levels down. It is not looked into and never lands.
    TooDeep,
}

impl Guard {
    /// The name used in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Protected => "protected",
            Self::Special => "special",
            Self::TooDeep => "too_deep",
        }
    }

    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Self::Protected => "protected",
            Self::Special => "device or setuid",
            Self::TooDeep => "nested too deep",
        }
    }
}

/// Every guard on `row`, gravest first.
pub(crate) fn guards(
    row: &Row,
    rows: &[Row],
    pending: &Pending,
) -> impl Iterator<Item = Guard> + use<> {
    let special = row.new.is_some_and(|new| match new.kind() {
        FileType::CharacterDevice | FileType::BlockDevice => true,
        FileType::Directory => false,
        _ => new.permissions() & 0o6000 != 0,
    });
    let protected = is_protected(row, rows, pending);
    [(row.too_deep, Guard::TooDeep), (special, Guard::Special), (protected, Guard::Protected)]
        .into_iter()
        .filter_map(|(applies, guard)| applies.then_some(guard))
}

/// Case is ignored because some file systems ignore it.
fn is_one_of(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn is_protected(row: &Row, rows: &[Row], pending: &Pending) -> bool {
    let only_folders = row.old.into_iter().chain(row.new).all(Stamp::is_dir);
    let by_policy = |path: &PathBuf| {
        let mut pairs = path.iter().zip(&row.path);
        pairs.all(|(a, b)| a.eq_ignore_ascii_case(b))
            && (!only_folders || row.path.iter().count() >= path.iter().count())
    };
    pending.protected.iter().any(by_policy)
        || row.path.file_name().is_some_and(|name| is_one_of(name, OBEYED))
        || (!only_folders && controls_git(row))
        || controls_bare_repository(&row.path, rows, &pending.trees.project)
}

fn controls_git(row: &Row) -> bool {
    let names: Vec<_> = row.path.iter().collect();
    let Some(git) = names.iter().rposition(|name| is_one_of(name, &[".git"])) else { return false };
    let inside = &names[git + 1..];
    // A branch may be called `config`.
    let is_ref = inside.first().is_some_and(|first| is_one_of(first, &["refs", "logs"]));
    inside.is_empty()
        || row.new.is_some_and(Stamp::is_link)
        || (!is_ref && inside.iter().any(|name| is_one_of(name, GIT_CONTROL)))
}

/// Git takes any folder with a `HEAD` for a repository, whatever its name.
fn controls_bare_repository(path: &Path, rows: &[Row], project: &Path) -> bool {
    let has_head = |path: &Path| {
        let head = path.with_file_name("HEAD");
        scan::find(rows, &head).is_some() || project.join(head).symlink_metadata().is_ok()
    };
    let is_control = |name| is_one_of(name, &["config", "hooks", "commondir"]);
    !path.iter().any(|name| is_one_of(name, &[".git"]))
        && path
            .ancestors()
            .any(|above| above.file_name().is_some_and(is_control) && has_head(above))
}
