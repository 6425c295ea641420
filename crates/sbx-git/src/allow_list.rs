//! Which edits to a repository's configuration may reach the host.

use std::path::Path;

use sbx_protected::HARMLESS_GIT_KEYS;

use crate::config::Section;
use crate::edits::{Keys, Table, values};
use crate::{path_from_bytes, pointer, small_file};

/// The configuration that edits would be made to.
pub(crate) struct Host<'a> {
    pub(crate) table: &'a Table,
    pub(crate) git_dir: &'a Path,
}

impl Host<'_> {
    pub(crate) fn harmless(&self, edits: &Table) -> Table {
        let of_section = |(section, keys): (&Section, &Keys)| {
            let mut kept = keys.clone();
            kept.retain(|name, new| {
                let text = new.iter().chain(&section.subsection);
                text.flatten().all(|byte| !byte.is_ascii_control())
                    && self.allows(section, name, new, edits)
            });
            (!kept.is_empty()).then(|| (section.clone(), kept))
        };
        edits.iter().filter_map(of_section).collect()
    }

    fn allows(&self, section: &Section, name: &str, new: &[Vec<u8>], edits: &Table) -> bool {
        if HARMLESS_GIT_KEYS.iter().any(|pattern| section.has(name, pattern)) {
            return true;
        }
        let is_first = values(self.table, section, name).is_empty();
        match (section.name.as_str(), section.subsection.as_deref(), name, new) {
            ("core", None, "bare", [value]) => is_first && value == b"false",
            ("core", None, "worktree", [tree]) => self.is_own_work_tree(tree),
            // Git then takes the folder of the `.git` file, as it does for any repository.
            ("core", None, "worktree", []) => true,
            ("remote", Some(_), _, [_]) => is_first && self.is_plain_remote(section, edits),
            ("branch", Some(_), "remote" | "merge", [_]) => {
                is_first && self.has_known_remote(section, edits)
            }
            ("branch", Some(branch), "remote" | "merge", []) => !self.has_branch(branch),
            ("submodule", Some(_), "url", [url]) => is_first && is_network(url),
            // Git then leaves the submodule alone.
            ("submodule", Some(_), "url", []) => true,
            _ => false,
        }
    }

    /// Whether the remote, once edited, is just what `git remote add NAME NETWORK_URL` makes.
    fn is_plain_remote(&self, remote: &Section, edits: &Table) -> bool {
        let name = remote.subsection.as_deref().unwrap_or_default();
        let mut keys = self.table.get(remote).cloned().unwrap_or_default();
        keys.extend(edits.get(remote).cloned().unwrap_or_default());
        // A remote named like a URL or a path would stand in for that.
        name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(byte))
            && name.first().is_some_and(u8::is_ascii_alphanumeric)
            && keys.contains_key("url")
            && keys.iter().all(|(key, values)| match (key.as_str(), &values[..]) {
                ("url", [url]) => is_network(url),
                ("fetch", [refspec]) => is_default_refspec(refspec, name),
                _ => false,
            })
    }

    /// Whether the branch's remote is the repository itself or a named one, rather than a place.
    fn has_known_remote(&self, branch: &Section, edits: &Table) -> bool {
        let (old, new) = (values(self.table, branch, "remote"), values(edits, branch, "remote"));
        let (([name], []) | ([], [name])) = (old, new) else { return false };
        let remote = Section { name: "remote".into(), subsection: Some(name.clone()) };
        name == b"."
            || !values(self.table, &remote, "url").is_empty()
            || self.is_plain_remote(&remote, edits)
    }

    /// A reftable is not read, so there any branch counts as deleted.
    fn has_branch(&self, name: &[u8]) -> bool {
        let reference = [b"refs/heads/", name].concat();
        let packed = small_file::read(&self.git_dir.join("packed-refs")).unwrap_or_default();
        self.git_dir.join(path_from_bytes(&reference)).is_file()
            || memchr::memmem::find(&packed, &[b" ", &reference[..], b"\n"].concat()).is_some()
    }

    fn is_own_work_tree(&self, tree: &[u8]) -> bool {
        pointer::direct(self.git_dir, &path_from_bytes(tree))
            .filter(|tree| !tree.iter().any(|name| name.eq_ignore_ascii_case(".git")))
            .is_some_and(|tree| pointer::points_at(&tree.join(".git"), self.git_dir))
    }
}

/// Whether git reaches `url` by one of its own network transports.
fn is_network(url: &[u8]) -> bool {
    let Ok(url) = str::from_utf8(url) else { return false };
    let authority = match url.split_once("://") {
        Some(("https" | "http" | "ssh" | "git", rest)) => rest.split('/').next(),
        Some(_) => None,
        // `host:path` is for ssh, and `helper::address` runs a program.
        None => {
            url.split_once(':').filter(|(_, path)| !path.starts_with(':')).map(|(host, _)| host)
        }
    };
    let is_plain = |part: &str| {
        !part.is_empty()
            && !part.starts_with(['-', '.'])
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
    };
    authority.is_some_and(|authority| authority.split('@').all(is_plain))
}

/// Whether `refspec` fetches all branches, or one, to the same names under the remote's own.
fn is_default_refspec(refspec: &[u8], remote: &[u8]) -> bool {
    let branch =
        refspec.strip_prefix(b"+refs/heads/").and_then(|it| it.split(|&b| b == b':').next());
    branch.is_some_and(|branch| {
        refspec == [b"+refs/heads/", branch, b":refs/remotes/", remote, b"/", branch].concat()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_transports_count_as_the_network() {
        for url in ["https://a.test/r", "ssh://git@a.test:22/r", "git@a.test:r", "git://[::1]/r"] {
            assert!(is_network(url.as_bytes()), "{url}");
        }
        let local = ["/r", "../r", "./a:b", "a/b:c", "file:///r", "r", ""];
        let runs = ["ext::sh -c x", "x::y", "x://y", "ssh://-oProxyCommand=x/r", "a@-o:r", "`x`:r"];
        for url in local.into_iter().chain(runs) {
            assert!(!is_network(url.as_bytes()), "{url}");
        }
    }
}
