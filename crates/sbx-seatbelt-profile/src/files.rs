//! The plan's paths as file rules.
//!
//! The last match wins only among rules for one operation, and a narrow operation such as
//! `file-read-data` beats `file-read*` in either order. So access is given and taken with the
//! wildcards alone, parents first. Narrow operations are kept for the rules that are meant to win:
//! looking up the way to a granted path, and holding a name in place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use sbx_policy::{Access, Error, ErrorKind, MountKind, Plan};

use crate::error::unsupported;
use crate::writer::Writer;

const READ: &str = "file-read* file-map-executable";
const WRITE: &str = "file-write*";

#[derive(Default)]
struct Files<'plan> {
    is_lenient: bool,
    /// The access to each path and all below it. The order puts parents first.
    rules: BTreeMap<PathBuf, Access>,
    devices: Vec<PathBuf>,
    links: Vec<&'plan Path>,
    pins: Vec<&'plan Path>,
}

pub(crate) fn write(
    out: &mut Writer,
    plan: &Plan,
    private_dirs: &[PathBuf],
    terminal: Option<PathBuf>,
) -> Result<(), Error> {
    let mut files = Files::of(plan)?;
    files.add_private_dirs(private_dirs)?;
    if let Some(terminal) = terminal {
        files.rules.insert(terminal.clone(), Access::Write);
        files.devices.push(terminal);
    }
    files.write_access(out)?;
    files.write_lookups(out);
    files.write_held_names(out);
    Ok(())
}

pub(crate) fn write_developer_dir(out: &mut Writer, path: &Path) {
    let (below, above) = (out.filter("subpath", path), out.filter("path-ancestors", path));
    out.heading("The developer tools that xcode-select has chosen.");
    out.line(&format!("(allow {READ} {below}) (allow file-read-metadata {above})"));
}

impl<'plan> Files<'plan> {
    fn of(plan: &'plan Plan) -> Result<Self, Error> {
        if plan.root().is_some() || !plan.layers().is_empty() {
            return Err(unsupported("an image or an overlay"));
        }
        let mut files = Self { is_lenient: plan.policy().is_lenient(), ..Self::default() };
        files.rules.extend(plan.path_rules().into_iter().map(|rule| (rule.path, rule.access)));
        for mount in plan.mounts() {
            match &mount.kind {
                MountKind::Bind { .. } | MountKind::Hidden { .. } | MountKind::Socket { .. } => {}
                // macOS has no /proc, a fragment has /dev, and generated files go in the home.
                MountKind::Proc { .. } | MountKind::Dev | MountKind::File { .. } => {}
                MountKind::Device { source, .. } => files.devices.push(source.clone()),
                MountKind::Pin { source, .. } => files.pins.push(source),
                MountKind::Symlink { .. } => files.links.push(&mount.guest),
                MountKind::Scratch { .. } => files.cover(&mount.guest),
                _ => return Err(unsupported(format_args!("the mount at {:?}", mount.guest))),
            }
        }
        for path in plan.watched() {
            let access = files.access(path).min(Access::Read);
            files.rules.insert(path.clone(), access);
        }
        Ok(files)
    }

    /// Closes what a private folder would cover, such as a tool's credentials under `/opt`.
    fn cover(&mut self, path: &Path) {
        if !self.is_lenient && self.access(path) > Access::None {
            self.rules.insert(path.to_owned(), Access::None);
        }
    }

    fn add_private_dirs(&mut self, private_dirs: &[PathBuf]) -> Result<(), Error> {
        for dir in private_dirs {
            if let Some(path) = self.rules.keys().find(|path| path.starts_with(dir)) {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    format!("the private folder {dir:?} holds the host's {path:?}"),
                    "give each run new, empty folders",
                ));
            }
        }
        self.rules.extend(private_dirs.iter().map(|dir| (dir.clone(), Access::Write)));
        Ok(())
    }

    fn access(&self, path: &Path) -> Access {
        let otherwise = if self.is_lenient { Access::Write } else { Access::None };
        path.ancestors().find_map(|place| self.rules.get(place)).copied().unwrap_or(otherwise)
    }

    fn write_access(&self, out: &mut Writer) -> Result<(), Error> {
        out.heading("Paths, parents first.");
        for (path, access) in &self.rules {
            let below = out.filter("subpath", path);
            match access {
                Access::Write => out.line(&format!("(allow {READ} {WRITE} {below})")),
                Access::Read => out.line(&format!("(allow {READ} {below}) (deny {WRITE} {below})")),
                Access::None => out.line(&format!("(deny {READ} {WRITE} {below})")),
                _ => return Err(unsupported(format_args!("an overlay on {path:?}"))),
            }
        }
        let devices: Vec<_> = self.devices.iter().map(|path| out.filter("subpath", path)).collect();
        out.rule("allow file-ioctl", &devices);
        Ok(())
    }

    fn write_lookups(&self, out: &mut Writer) {
        let is_behind_a_wall =
            |path: &&Path| path.ancestors().skip(1).any(|place| self.access(place) == Access::None);
        let open = self.rules.iter().filter(|(_, access)| **access > Access::None);
        let open = open.map(|(path, _)| path.as_path()).chain(self.links.iter().copied());
        let mut parents = BTreeSet::new();
        let open = open.filter(is_behind_a_wall).filter(|path| parents.insert(path.parent()));
        let mut filters: Vec<_> = open.map(|path| out.filter("path-ancestors", path)).collect();
        filters.extend(self.links.iter().map(|link| out.filter("literal", link)));
        out.heading("The folders and links that lead to them can be looked up, but not listed.");
        out.rule("allow file-read-metadata", &filters);
    }

    /// Rules go by name, so renaming a folder would carry its contents out from under them, and
    /// renaming one into place would bring in a file that could not have been written there.
    fn write_held_names(&self, out: &mut Writer) {
        let named = self.rules.keys().map(PathBuf::as_path).chain(self.pins.iter().copied());
        let places: BTreeSet<_> = named.flat_map(Path::ancestors).collect();
        let held = places.into_iter().filter(|place| self.access(place) == Access::Write);
        let held = held.filter(|place| !self.devices.iter().any(|device| device == place));
        let filters: Vec<_> = held.map(|place| out.filter("literal", place)).collect();
        out.heading("These names cannot be renamed, removed or replaced.");
        out.rule("deny file-write-unlink file-write-create", &filters);
    }
}
