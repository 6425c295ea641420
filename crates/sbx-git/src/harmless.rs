//! The part of a change to one of git's control files that the host's git may obey.

use std::path::{Path, PathBuf};

use crate::allow_list::Host;
use crate::edits::{self, values};
use crate::work_tree::is_missing;
use crate::{config, pointer, small_file};

const STRATEGIES: &[&str] = &["octopus", "ort", "ours", "recursive", "resolve", "subtree"];

/// The host's configuration with a command's harmless edits.
#[derive(Debug)]
pub struct Merged {
    /// The file's new contents.
    pub text: Vec<u8>,
    /// Each remote or submodule that is new, and its URL.
    pub new_urls: Vec<(String, String)>,
}

/// `host`, a configuration in `git_dir`, with the harmless ones of the edits between `from` and
/// `to`. A key that the user has changed since `from` stays the user's.
pub fn config(git_dir: &Path, host: &[u8], from: &[u8], to: &[u8]) -> Option<Merged> {
    let (table, from) = (edits::parse(host)?, edits::parse(from)?);
    let mut asked = edits::between(&from, &edits::parse(to)?);
    for (section, keys) in &mut asked {
        keys.retain(|name, _| values(&table, section, name) == values(&from, section, name));
    }
    let harmless = Host { table: &table, git_dir }.harmless(&asked);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let new_urls = harmless.iter().filter_map(|(section, keys)| {
        let name = format!("{} {:?}", section.name, text(section.subsection.as_ref()?));
        Some((name, text(keys.get("url")?.first()?)))
    });
    // Padding must not push the user's own keys past the part that sbx reads.
    let fits = |text: &Vec<u8>| text.len() as u64 <= small_file::MAX_BYTES / 4;
    Some(Merged { new_urls: new_urls.collect(), text: edits::apply(host, &harmless).filter(fits)? })
}

/// Whether the configuration `to` can replace `host` as it is written.
pub fn is_config(git_dir: &Path, host: &[u8], to: &[u8]) -> bool {
    // Only in such lines could git read something other than what is judged here.
    let is_plain = |line: &[u8]| {
        let is_old = || host.split(|&byte| byte == b'\n').any(|old| old == line);
        let is_odd = |byte: &u8| *byte == b'\\' || byte.is_ascii_control() && *byte != b'\t';
        !line.ends_with(b"\\") && (!line.iter().any(is_odd) || is_old())
    };
    config(git_dir, host, host, to).is_some_and(|it| edits::parse(&it.text) == edits::parse(to))
        && to.split(|&byte| byte == b'\n').all(is_plain)
}

/// The rebase steps `new`, without the commands that are not among those of `old`.
pub fn rebase_todo(old: &[u8], new: &[u8]) -> Vec<u8> {
    let lines = |text| <[u8]>::split_inclusive(text, |&byte| byte == b'\n');
    let known: std::collections::HashSet<_> = lines(old).map(<[u8]>::trim_ascii).collect();
    let is_harmless = |line: &&[u8]| {
        let line = line.trim_ascii();
        !(line.starts_with(b"x") || line.starts_with(b"exec")) || known.contains(line)
    };
    lines(new).filter(is_harmless).flatten().copied().collect()
}

/// Whether `name` is a merge strategy that comes with git.
pub fn is_strategy(name: &[u8]) -> bool {
    STRATEGIES.iter().any(|known| known.as_bytes() == name.strip_suffix(b"\n").unwrap_or(name))
}

/// Whether the options of a cherry-pick or revert include nothing and name no other strategy.
pub fn are_sequencer_options(text: &[u8]) -> bool {
    config::parse(text).is_some_and(|settings| {
        settings
            .iter()
            .all(|it| it.is("options.*") && (!it.is("options.strategy") || is_strategy(&it.value)))
    })
}

/// Where the `.git` or `commondir` file at `path` leads if it holds `text`, unless a link that a
/// command makes later could send it elsewhere.
pub fn pointer_target(path: &Path, text: &[u8]) -> Option<PathBuf> {
    let prefix: &[u8] = if path.ends_with("commondir") { b"" } else { b"gitdir: " };
    pointer::direct(path.parent()?, &pointer::parse(text, prefix)?)
}

/// Whether a `gitdir` file in `git_dir` that holds `text` names a `.git` file that points back,
/// or one in a folder that only existed inside the sandbox.
pub fn is_back_pointer(git_dir: &Path, text: &[u8]) -> bool {
    pointer::parse(text, b"").map(|written| git_dir.join(written)).is_some_and(|dot_git| {
        pointer::points_at(&dot_git, git_dir) || dot_git.parent().is_some_and(is_missing)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "[remote \"origin\"]\nurl = https://a.test/r\n[branch \"main\"]\nremote = origin\nmerge = refs/heads/main\n";

    /// The keys that reach the host when a command turns `HOST` into `to`.
    fn landed(to: &str) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("packed-refs"), "0 refs/heads/main\n").unwrap();
        let merged = config(dir.path(), HOST.as_bytes(), HOST.as_bytes(), to.as_bytes()).unwrap();
        let [before, after] = [HOST.as_bytes(), &merged.text].map(|it| edits::parse(it).unwrap());
        let made = edits::between(&before, &after);
        made.iter()
            .flat_map(|(section, keys)| keys.keys().map(|name| format!("{}.{name}", section.name)))
            .collect()
    }

    #[test]
    fn a_new_network_remote_and_a_first_upstream_land() {
        let remote =
            "[remote \"up\"]\nurl = git@b.test:r\nfetch = +refs/heads/*:refs/remotes/up/*\n";
        let branch = "[branch \"b\"]\nremote = up\nmerge = refs/heads/b\n";
        let keys = landed(&format!("{HOST}{remote}{branch}[user]\nname = A\n[core]\npager = x\n"));
        assert_eq!(
            keys,
            ["branch.merge", "branch.remote", "remote.fetch", "remote.url", "user.name"]
        );
    }

    #[test]
    fn what_changes_where_git_pushes_or_what_it_runs_does_not_land() {
        let added = [
            "[remote \"origin\"]\nurl = https://b.test/r",
            "[remote \"origin\"]\npushurl = https://b.test/r",
            "[remote \"origin\"]\nuploadpack = x",
            "[remote \"up\"]\nurl = ../r\n[branch \"b\"]\nremote = up\nmerge = refs/heads/b",
            "[remote \"up\"]\nurl = https://b.test/r\nfetch = +refs/heads/*:refs/heads/*",
            "[remote \"https://a.test/r\"]\nurl = https://b.test/r",
            "[remote]\npushdefault = origin",
            "[branch \"b\"]\nremote = https://b.test/r\nmerge = refs/heads/b",
            "[branch \"main\"]\npushremote = origin",
            "[submodule \"s\"]\nurl = ../r\nupdate = !x",
            "[url \"https://b.test/\"]\ninsteadof = https://a.test/",
            "[core]\nworktree = /\nbare = true\nfsmonitor = x",
            "[include]\npath = ../x",
            "[user]\nname = \"a\\n[core]\\npager=x\"",
        ];
        for text in added {
            assert_eq!(landed(&format!("{HOST}{text}\n")), [""; 0], "{text}");
        }
        for (old, new) in [("a.test", "b.test"), ("heads/main", "heads/b"), ("remote = origin", "")]
        {
            assert_eq!(landed(&HOST.replace(old, new)), [""; 0], "{old}");
        }
    }

    #[test]
    fn a_harmless_key_of_a_huge_size_does_not_land() {
        let to = format!("{HOST}[user]\nname = {}\n", "a".repeat(1 << 20));
        assert!(config("/".as_ref(), HOST.as_bytes(), HOST.as_bytes(), to.as_bytes()).is_none());
    }

    #[test]
    fn a_rebase_keeps_the_users_commands_and_gets_no_others() {
        let new = b"pick 2 b\n\t x evil\nexec make\nexec\tevil\n";
        assert_eq!(rebase_todo(b"pick 1 a\nexec make\n", new), b"pick 2 b\nexec make\n");
    }
}
