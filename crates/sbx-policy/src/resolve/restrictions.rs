//! Hidden and protected paths, and the guards that keep them so.

use std::path::{Path, PathBuf};

use sbx_protected::{IN_PROJECT, SHARED_FOLDERS};

use super::holding::Way;
use super::lookup::{Found, rebase};
use super::{Resolver, globs, missing, unreachable};
use crate::rule::{Restriction, Rule};
use crate::{Access, Entry, Error, MountKind, Origin};

/// What is known about one restricted real path.
#[derive(Debug, Clone)]
pub(super) struct Restricted {
    restriction: Restriction,
    /// `None` if the path does not exist.
    entry: Option<Entry>,
    origin: Origin,
}

impl Restricted {
    fn protected(entry: &Option<Entry>, origin: &Origin) -> Self {
        Self { restriction: Restriction::Protect, entry: entry.clone(), origin: origin.clone() }
    }
}

impl Resolver<'_> {
    pub(super) fn find_restrictions(&mut self) -> Result<(), Error> {
        self.find_default_restrictions();
        if let Some(origin) = &self.policy.read_only {
            self.protect_folder(&self.out.project.clone(), origin);
        }
        // A git directory outside the project is not under the layer that holds writes.
        let held = self.policy.cow.as_ref().map(|_| Origin::Default("--cow"));
        if let Some(origin) = self.policy.read_only.clone().or(held) {
            for git_dir in &self.host.git_dirs {
                self.protect_folder(&git_dir.path, &origin);
            }
        }
        let mut patterns = Vec::new();
        for (rule, origin) in &self.policy.rules {
            match rule {
                Rule::Restrict { restriction, path } => {
                    self.find_written(*restriction, path, origin)?
                }
                Rule::HideGlob(pattern) => patterns.push((pattern.as_str(), origin)),
                Rule::Grant { .. } => {}
            }
        }
        for (path, origin) in globs::matches(&mut self.lookup, &self.out.project, &patterns)? {
            let found = self
                .lookup
                .find(&path)
                .map_err(|cause| unreachable(&origin.cite("--hide-glob"), &path, &cause))?;
            self.restrict(found, Restriction::Hide, origin);
        }
        for &(pattern, origin) in patterns.iter().filter(|(it, _)| it.starts_with('/')) {
            let mut matches = |pattern: &str| {
                globs::matches(&mut self.lookup, &self.out.project, &[(pattern, origin)])
                    .is_ok_and(|paths| !paths.is_empty())
            };
            if matches(&format!(".{pattern}")) && !matches(pattern) {
                self.note_leading_slash(&origin.cite("--hide-glob"), Path::new(pattern));
            }
        }
        Ok(())
    }

    /// In a `.gitignore`, that slash stands for the top of the project.
    fn note_leading_slash(&mut self, what: &str, path: &Path) {
        self.out.notices.push(format!(
            "{what} {path:?} starts at the host's root, and names nothing; for the project's own, start it with ./"
        ));
    }

    fn protect_folder(&mut self, path: &Path, origin: &Origin) {
        if let Some(found) = self.lookup.existing(path) {
            self.restrict(found, Restriction::Protect, origin);
        }
    }

    fn find_written(
        &mut self,
        restriction: Restriction,
        path: &Path,
        origin: &Origin,
    ) -> Result<(), Error> {
        let what = &origin.cite(restriction.flag());
        for path in self.candidates(path) {
            let found =
                self.lookup.find(&path).map_err(|cause| unreachable(what, &path, &cause))?;
            if found.entry.is_none() && *origin == Origin::Caller {
                return Err(missing(what, &path, &found));
            }
            let in_project = path.strip_prefix("/").map(|rest| self.out.project.join(rest));
            if found.entry.is_none()
                && in_project.is_ok_and(|it| self.lookup.existing(&it).is_some())
            {
                self.note_leading_slash(what, &path);
            }
            self.restrict(found, restriction, origin);
        }
        Ok(())
    }

    fn find_default_restrictions(&mut self) {
        let project = self.out.project.clone();
        let holds = self.copies().is_some();
        let shared = SHARED_FOLDERS.iter().filter(|_| holds).map(|name| (*name, Way::Shared));
        let listed = IN_PROJECT.iter().map(|(name, _)| (*name, Way::Listed));
        let by_host =
            (listed.chain(shared)).map(|(name, way)| (project.join(name), way, "the host runs it"));
        let by_git = (self.host.git_guarded.iter())
            .map(|(path, holding)| (path.clone(), Way::Asked(*holding), "git runs it"));
        for (path, way, reason) in by_host.chain(by_git) {
            let found = self.lookup.find(&path).unwrap_or_else(|_| self.nearest_reachable(&path));
            // Granting exactly this path is how a user lifts a default.
            let is_lifted = self.writable.contains(found.real.as_os_str())
                && found.real != project
                && way != Way::Shared;
            let origin = &Origin::Default(reason);
            if holds {
                self.want_held(&path, found, if is_lifted { Way::Lifted } else { way }, origin);
            } else if !is_lifted {
                self.restrict(found, Restriction::Protect, origin);
            }
        }
        for state in self.state_dirs.clone() {
            if let Some(found) = self.lookup.existing(&state) {
                self.restrict(found, Restriction::Hide, &Origin::Default("sbx's state"));
            }
        }
    }

    /// What to guard in place of a path behind a link loop or a folder that cannot be entered,
    /// either of which an earlier run could have set up so that the next would skip the guard.
    fn nearest_reachable(&mut self, path: &Path) -> Found {
        let mut reachable = path.ancestors().filter_map(|place| {
            let parent = self.lookup.existing(place.parent()?)?;
            let real = parent.real.join(place.file_name()?);
            let entry = self.lookup.fs.entry(&real).ok()?;
            Some(Found { real, entry: Some(entry), links: parent.links })
        });
        let found = reachable.next();
        let found =
            found.unwrap_or(Found { real: path.to_owned(), entry: None, links: Vec::new() });
        let notice = format!(
            "{:?} is closed to you on the host, so it is read-only in case it holds a protected path; to open it, run `unshare -r --map-auto chmod a+rx` on it",
            found.real
        );
        if self.policy.map_users && found.is_dir() && !self.out.notices.contains(&notice) {
            self.out.notices.push(notice);
        }
        found
    }

    fn restrict(&mut self, found: Found, restriction: Restriction, origin: &Origin) {
        // Replacing a link on the way would redirect the name, so each link is held in place too.
        for link in found.links {
            let held = Restricted::protected(&Some(Entry::Symlink(link.target)), origin);
            self.restricted.entry(link.at.into_os_string()).or_insert(held);
        }
        let new = Restricted { restriction, entry: found.entry, origin: origin.clone() };
        let known =
            self.restricted.entry(found.real.into_os_string()).or_insert_with(|| new.clone());
        if new.restriction >= known.restriction {
            *known = new;
        }
    }

    /// The strongest restriction that the user wrote at or above the real path `path`.
    pub(super) fn written_restriction(&self, path: &Path) -> Option<Restriction> {
        let above = path.ancestors().filter_map(|place| self.restricted.get(place.as_os_str()));
        above.filter(|known| known.origin.is_explicit()).map(|known| known.restriction).max()
    }

    /// Guards each restricted path at every place where it shows.
    pub(super) fn place_guards(&mut self) -> Result<(), Error> {
        for mount in self.tree.iter() {
            if let Some(source) = mount.kind.shown() {
                let places = self.places.entry(source.as_os_str().to_owned()).or_default();
                places.push(mount.guest.clone());
            }
        }
        let mut restricted: Vec<_> = self.restricted.drain().collect();
        // Parents first, so that a guard inside a wider one is seen to be needless.
        restricted.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        for (path, known) in &restricted {
            let path = Path::new(path);
            if self.engine.capabilities().profile && self.tree.shown_at(path).is_none() {
                self.guard_outside_grants(path, known);
            }
            for guest in self.places_of(path).collect::<Vec<_>>() {
                self.guard(path, guest, known);
            }
        }
        match self.tree.covering(&self.out.start_dir) {
            Some(mount) if matches!(mount.kind, MountKind::Hidden { .. }) => Err(Error::invalid(
                format!("the command would start in {:?}, which is hidden", self.out.start_dir),
                "start it in another folder, or hide less",
            )),
            _ => Ok(()),
        }
    }

    /// The places inside where a grant puts the host's `path`, whatever is mounted on top.
    pub(super) fn places_of(&self, path: &Path) -> impl Iterator<Item = PathBuf> {
        path.ancestors().flat_map(move |source| {
            let guests = self.places.get(source.as_os_str()).into_iter().flatten();
            guests.filter_map(move |guest| rebase(path, source, guest))
        })
    }

    /// Seatbelt's profiles allow more than the plan shows: a few system paths, or if lenient all.
    fn guard_outside_grants(&mut self, path: &Path, known: &Restricted) {
        let (source, is_dir) = (path.to_owned(), known.entry == Some(Entry::Dir));
        let kind = match (known.restriction, &known.entry) {
            (_, None | Some(Entry::Symlink(_))) => return,
            (Restriction::Hide, _) => MountKind::Hidden { source, is_dir },
            _ if self.policy.lenient => MountKind::Bind { source, is_dir, access: Access::Read },
            _ => return,
        };
        self.tree.put(path.to_owned(), kind, known.origin.clone()).guard = true;
    }

    pub(super) fn protect(
        &mut self,
        path: &Path,
        guest: PathBuf,
        entry: &Option<Entry>,
        origin: &Origin,
    ) {
        self.guard(path, guest, &Restricted::protected(entry, origin));
    }

    fn guard(&mut self, path: &Path, guest: PathBuf, known: &Restricted) {
        let Some(around) = self.tree.showing(path, &guest) else { return };
        let is_writable =
            around.kind.host_access().is_some_and(|(_, access)| access > Access::Read);
        let (source, is_dir) = (path.to_owned(), known.entry == Some(Entry::Dir));
        let kind = match (known.restriction, &known.entry) {
            (Restriction::Protect, _) if !is_writable => return,
            (_, None) => {
                if known.origin.is_explicit() {
                    self.out.unguarded.push(source.clone());
                }
                return self.out.watched.push(source);
            }
            (_, Some(Entry::Symlink(_))) => MountKind::Pin { source, is_dir },
            (Restriction::Protect, _) => MountKind::Bind { source, is_dir, access: Access::Read },
            (Restriction::Hide, _) => MountKind::Hidden { source, is_dir },
        };
        self.tree.put(guest, kind, known.origin.clone());
    }
}
