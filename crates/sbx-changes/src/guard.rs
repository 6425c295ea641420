//! Changes that could make the host run something, and so need the user's explicit word.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;
use sbx_protected::{AT_ANY_DEPTH, IN_GIT_DIR, Rule};

use crate::content;
use crate::dir::{Dir, READ};
use crate::row::Row;
use crate::scan::Trees;
use crate::stamp::Stamp;

/// The control files that git obeys directly beside a `HEAD`.
const TOP_CONTROL: &[&str] = &["config", "hooks", "commondir"];

/// Why a change does not land unless the user says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Guard {
    /// The host may run what it says: a git hook, a repository's config, `.envrc`.
    Protected,
    /// A device, or a file with the setuid or setgid bit.
    Special,
    /// A folder 256 levels down, or with a path of over 4,096 bytes. It is not looked into and never lands.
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
    trees: &Trees,
    protected: &[PathBuf],
) -> impl Iterator<Item = Guard> + use<> {
    let special = row.new.is_some_and(|new| match new.kind() {
        FileType::CharacterDevice | FileType::BlockDevice => true,
        FileType::Directory => false,
        _ => new.permissions() & 0o6000 != 0,
    });
    let protected = is_protected(row, trees, protected) && !is_harmless(row, trees);
    [(row.too_deep, Guard::TooDeep), (special, Guard::Special), (protected, Guard::Protected)]
        .into_iter()
        .filter_map(|(applies, guard)| applies.then_some(guard))
}

/// Case is ignored because some file systems ignore it.
fn is_one_of(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}

fn is_protected(row: &Row, trees: &Trees, protected: &[PathBuf]) -> bool {
    let only_folders = row.old.into_iter().chain(row.new).all(Stamp::is_dir);
    let by_policy = |path: &PathBuf| {
        let mut pairs = path.iter().zip(&row.path);
        pairs.all(|(a, b)| a.eq_ignore_ascii_case(b))
            && (!only_folders || row.path.iter().count() >= path.iter().count())
    };
    protected.iter().any(by_policy)
        || row.path.file_name().is_some_and(|name| is_one_of(name, AT_ANY_DEPTH))
        || match in_dot_git(&row.path) {
            Some(inside) => !only_folders && controls_git(row, inside),
            None => controls_bare_repository(row, trees),
        }
}

/// What follows the last `.git` in `path`.
pub(crate) fn in_dot_git(path: &Path) -> Option<&Path> {
    let is_dot_git = |dir: &&Path| dir.file_name().is_some_and(|name| is_one_of(name, &[".git"]));
    path.strip_prefix(path.ancestors().find(is_dot_git)?).ok()
}

/// Whether `row`, which is at `inside` in a git directory, can make git run something.
fn controls_git(row: &Row, inside: &Path) -> bool {
    let Some(first) = inside.iter().next() else { return true };
    // A branch may be called `config`.
    let is_ref = is_one_of(first, &["refs", "logs"]);
    // A submodule's git directory can begin at any depth.
    let names: Vec<_> = inside.iter().collect();
    let is_control = |start: usize, control: &str| {
        let mut parts = control.split('/').zip(start..);
        parts.all(|(part, at)| names.get(at).is_some_and(|name| is_one_of(name, &[part])))
            && !(control == "remotes" && start > 0 && names[start - 1] == "refs")
    };
    let has_control = |start| IN_GIT_DIR.iter().any(|(control, ..)| is_control(start, control));
    row.new.is_some_and(Stamp::is_link) || (!is_ref && (0..names.len()).any(has_control))
}

/// Whether `row` only changes keys of the project's own git configuration that a plain run may.
fn is_harmless(row: &Row, trees: &Trees) -> bool {
    const MAX_BYTES: u64 = 1 << 20;
    let read = |root: &Path| {
        let (dir, name) = Dir::holding(root, &row.path, READ).ok()?;
        content::read(&dir.file(name).ok()?, MAX_BYTES).ok()?
    };
    let is_config = |&(name, rule, _): &(&str, Rule, _)| {
        rule == Rule::GitConfig && row.path == Path::new(".git").join(name)
    };
    IN_GIT_DIR.iter().any(is_config)
        && row.old.zip(row.new).is_some_and(|(old, new)| old.same_mode(new))
        && read(&trees.project).zip(read(&trees.upper)).is_some_and(|(old, new)| {
            sbx_git::harmless::is_config(&trees.project.join(".git"), &old, &new)
        })
}

/// Git takes any folder with a `HEAD` for a repository, whatever its name.
fn controls_bare_repository(row: &Row, trees: &Trees) -> bool {
    let has = |dir: &Path, name: &str| trees.has(&dir.join(name));
    let is_leaf = |stamp: Option<Stamp>| stamp.is_some_and(|stamp| !stamp.is_dir());
    row.path.ancestors().skip(1).any(|dir| {
        let Ok(inside) = row.path.strip_prefix(dir) else { return false };
        // A new `HEAD` makes a repository of what landed earlier as ordinary files.
        if is_one_of(inside.as_os_str(), &["HEAD"]) && is_leaf(row.new) && !is_leaf(row.old) {
            return TOP_CONTROL.iter().any(|name| has(dir, name));
        }
        let at_top = inside.iter().next().is_some_and(|first| is_one_of(first, TOP_CONTROL));
        // Names further down are common, so a stray `HEAD` is not enough to guard them.
        let is_control = at_top || (controls_git(row, inside) && has(dir, "objects"));
        is_control && has(dir, "HEAD")
    })
}
