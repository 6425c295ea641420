//! Telling what git writes as it works from other files in its folder, and from lost history.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

use crate::content;
use crate::dir::{Dir, READ};
use crate::guard::in_dot_git;
use crate::row::Row;
use crate::scan::Trees;

const MAX_TEXT: u64 = 16 << 20;
const MESSAGES: &[&str] =
    &["COMMIT_EDITMSG", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "TAG_EDITMSG"];
const PACK_SIGNATURES: &[&[u8]] = &[b"PACK", b"\xfftOc", b"RIDX", b"BITM", b"MTME", b"MIDX"];
/// The commands, as a reflog names them, after which a branch still has all its commits.
const ADDS_HISTORY: &[&str] = &["am", "cherry-pick", "commit", "merge", "pull", "revert"];

/// Whether `row` has the place, the name and the form of git's own data, and loses no history.
pub(crate) fn is_git_data(row: &Row, trees: &Trees) -> bool {
    let Some(inside) = in_dot_git(&row.path).and_then(Path::to_str) else { return false };
    let names: Vec<_> = inside.split('/').collect();
    // The folders of submodules and work trees lie at any depth below these.
    let starts = if matches!(names[0], "modules" | "worktrees") { 2..names.len() } else { 0..1 };
    starts.into_iter().any(|start| {
        let head = row.path.ancestors().nth(names.len() - start).map(|dir| dir.join("HEAD"));
        head.is_some_and(|head| trees.has(&head)) && has_form(&names[start..], row, trees)
    })
}

/// `names` is the path of `row` in its git directory.
fn has_form(names: &[&str], row: &Row, trees: &Trees) -> bool {
    let Some(new) = row.new else { return false };
    if new.is_dir() {
        return row.old.is_none() && matches!(names[0], "objects" | "refs" | "logs" | "reftable");
    }
    let open = |root| Dir::holding(root, &row.path, READ).and_then(|(dir, name)| dir.file(name));
    let starts_with = |signatures: &[&[u8]]| {
        let mut start = [0; 4];
        open(&trees.upper).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && signatures.iter().any(|signature| start.starts_with(signature))
    };
    let text = |root| {
        let bytes = content::read(&open(root).ok()?, MAX_TEXT).ok()??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let is_text = |holds: &dyn Fn(&str, &str) -> bool| {
        let old = row.old.map_or(Some(String::new()), |_| text(&trees.project));
        old.zip(text(&trees.upper)).is_some_and(|(old, new)| holds(&old, &new))
    };
    let is_data = match *names {
        ["objects", ..] if row.old.is_some() => false,
        ["objects", "pack", _] => starts_with(PACK_SIGNATURES),
        ["objects", "info", ..] => starts_with(&[b"CGPH"]),
        ["objects", first, rest] => is_id(&[first, rest].concat()) && starts_with(&[b"\x78"]),
        ["index"] => starts_with(&[b"DIRC"]),
        ["reftable", "tables.list"] => {
            is_text(&|_, new| new.lines().all(|it| it.ends_with(".ref")))
        }
        ["reftable", _] => starts_with(&[b"REFT"]),
        ["packed-refs"] => is_text(&keeps_refs),
        ["logs", "refs", "heads", ..] => is_text(&keeps_commits),
        ["logs", ..] => is_text(&|old, new| new.starts_with(old) && lists_ids(new)),
        ["FETCH_HEAD"] => is_text(&|_, new| lists_ids(new)),
        [name] if MESSAGES.contains(&name) => true,
        ["refs", ..] | [_] => is_text(&|_, new| is_ref(new)),
        _ => false,
    };
    is_data && new.is_file() && new.permissions() & 0o111 == 0
}

fn is_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_ref(text: &str) -> bool {
    let text = text.trim_end();
    is_id(text) || text.strip_prefix("ref: refs/").is_some_and(|it| !it.contains([' ', '\n']))
}

fn lists_ids(text: &str) -> bool {
    text.lines().all(|line| line.split([' ', '\t']).next().is_some_and(is_id))
}

fn keeps_refs(old: &str, new: &str) -> bool {
    fn names(text: &str) -> Option<BTreeSet<&str>> {
        let is_ref = |line: &&str| {
            !line.starts_with("# pack-refs") && !line.strip_prefix('^').is_some_and(is_id)
        };
        let name = |line| str::split_once(line, ' ').filter(|it| is_id(it.0)).map(|it| it.1);
        text.lines().filter(is_ref).map(name).collect()
    }
    names(old).zip(names(new)).is_some_and(|(old, new)| old.is_subset(&new))
}

/// Whether a branch's log tells of no reset, rebase or amendment since `old`.
fn keeps_commits(old: &str, new: &str) -> bool {
    let adds = |line: &str| {
        let message = line.split_once('\t').map_or("", |(_, message)| message);
        let action = message.split(':').next().unwrap_or_default();
        let mut ids = line.split(' ');
        ids.next() == ids.next()
            || ADDS_HISTORY.contains(&action.split(' ').next().unwrap_or_default())
                && !action.ends_with("(amend)")
                && !action.ends_with("(finish)")
    };
    let added = new.strip_prefix(old).filter(|added| lists_ids(added));
    let is_new_branch = old.is_empty() && new.starts_with(&"0".repeat(40));
    added.is_some_and(|added| is_new_branch || added.lines().all(adds))
}
