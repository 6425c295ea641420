//! What the programs in a folder on `PATH` need around them.

use std::path::{Path, PathBuf};

use crate::environment::is_executable;

/// What any `bin` folder expects beside it.
const BESIDE_BIN: &[&str] = &["lib", "lib64", "libexec", "include", "pyvenv.cfg"];

/// A name by which an installer's prefix is recognised, and what more its programs need.
#[rustfmt::skip]
const PREFIXES: &[(&str, &[&str])] = &[
    ("conda-meta", &["share", "etc", "conda-meta", "ssl", "sbin", "x86_64-conda-linux-gnu", "aarch64-conda-linux-gnu"]),
    ("Cellar", &["share", "etc", "Cellar", "opt"]),
    ("pyvenv.cfg", &["share", "etc"]),
    // Go, and a JDK
    ("pkg/tool", &["src", "pkg", "api", "go.env", "VERSION"]),
    ("jmods", &["conf", "jmods", "release"]),
    // What `make install` leaves
    ("share/man", &["share", "etc"]),
    ("libexec", &["share", "etc"]),
    ("lib", &["share"]),
];

/// Looking at more links than this would slow every start.
const MAX_LINKS: usize = 200;

/// The folder `dir` of `PATH`, the parts of its prefix, and what its links lead to.
pub(crate) fn needed_by(dir: PathBuf, home: &Path) -> Vec<PathBuf> {
    if ["/usr", "/bin", "/sbin", "/opt", "/nix/store"].iter().any(|shared| dir.starts_with(shared))
    {
        return vec![dir];
    }
    let (mut needed, is_installed) = around(&dir, home);
    let entries = (!is_installed).then(|| dir.read_dir()).into_iter().flatten().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let mut targets = std::collections::BTreeSet::new();
    for link in links.take(MAX_LINKS).map(|entry| entry.path()) {
        let target =
            link.read_link().ok().filter(|it| it.iter().count() > 1 && is_executable(&link));
        let target = target.filter(|_| !sbx_git::is_redirected(&link, None, home));
        if let Some(target) = target.filter(|target| targets.insert(target.clone())) {
            let folder = dir.join(target).parent().and_then(|it| it.canonicalize().ok());
            let is_own = |_: &PathBuf| dir.parent().is_some_and(|it| is_general(it, home));
            needed.extend(folder.filter(is_own).map(|it| around(&it, home).0).unwrap_or_default());
            needed.push(link);
        }
    }
    needed.push(dir);
    needed
}

/// Whether `prefix` holds the user's own data, whatever is installed in it.
fn is_general(prefix: &Path, home: &Path) -> bool {
    home.join(".local").starts_with(prefix)
}

/// The parts of the prefix that the folder `bin` is in, and whether an installer made that.
fn around(bin: &Path, home: &Path) -> (Vec<PathBuf>, bool) {
    let prefix = bin.parent().filter(|prefix| bin.ends_with("bin") && !home.starts_with(prefix));
    let Some(prefix) = prefix else { return (Vec::new(), false) };
    // Data that is named after one of the programs is that program's.
    let has_own_data = || {
        let data = prefix.join("share").read_dir().into_iter().flatten().flatten();
        data.take(MAX_LINKS).any(|entry| bin.join(entry.file_name()).is_file())
    };
    let more = (!is_general(prefix, home)).then(|| {
        let known = PREFIXES.iter().find(|(marker, _)| prefix.join(marker).exists());
        known.map(|(_, parts)| *parts).or_else(|| has_own_data().then_some(&["share", "etc"]))
    });
    let parts = BESIDE_BIN.iter().chain(more.flatten().unwrap_or_default());
    (parts.map(|name| prefix.join(name)).collect(), more.flatten().is_some())
}
