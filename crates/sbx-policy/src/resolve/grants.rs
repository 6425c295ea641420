//! The project, and the paths that the user let in.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::lookup::{Found, normalize};
use crate::rule::{Grant, Rule};
use crate::{Access, Entry, Error, ErrorKind, MountKind, Origin, Workdir};

/// A grant whose path has been followed.
pub(super) struct Granted {
    grant: Grant,
    found: Found,
    guest: Option<PathBuf>,
    origin: Origin,
}

impl Resolver<'_> {
    pub(super) fn place_project(&mut self) -> Result<(), Error> {
        let written = self.host.cwd.join(&self.policy.project);
        let found = self.require("the project", &written)?;
        if !found.is_dir() {
            let message = format!("the project {written:?} is not a folder");
            return Err(Error::invalid(message, "name a folder with -C"));
        }
        self.check_project()?;
        let origin = Origin::Default("the project");
        match &self.policy.workdir {
            Some(Workdir::At(guest)) => self.note_unmapped(&found.real, guest),
            _ if self.out.workdir == found.real => self.keep_links(&found, &origin),
            _ => {}
        }
        if let Some(store) = &self.policy.cow {
            self.out.layers.push(self.layer(&found.real, Some(store.clone())));
        }
        self.place_own_folder(found.real, self.out.workdir.clone(), origin);
        self.place_git_dirs()
    }

    fn place_own_folder(&mut self, source: PathBuf, guest: PathBuf, origin: Origin) {
        self.writable.insert(source.as_os_str().to_owned());
        let access = self.write_access(&source);
        self.tree.put(guest, MountKind::Bind { source, is_dir: true, access }, origin);
    }

    fn place_git_dirs(&mut self) -> Result<(), Error> {
        let origin = Origin::Default("the project's git directory");
        for git_dir in &self.host.git_dirs {
            let found = self.require("the git directory", &git_dir.path)?;
            self.check_grant("the git directory", Grant::Write, &found.real)?;
            let mut guest = found.real.clone();
            if let Some((there, back)) = &git_dir.relative
                && self.out.workdir != self.out.project
            {
                guest = normalize(&self.out.workdir.join(there));
                let work_tree = normalize(&guest.join(back));
                if work_tree != self.out.workdir {
                    let link = MountKind::Symlink { target: self.out.workdir.clone() };
                    self.tree.put(work_tree, link, origin.clone());
                }
            }
            self.keep_links(&found, &origin);
            self.place_own_folder(found.real, guest, origin.clone());
        }
        Ok(())
    }

    /// What a grant to write `path` amounts to: under `--cow`, the project is a layer.
    fn write_access(&self, path: &Path) -> Access {
        let is_held = self.policy.cow.is_some() && path.starts_with(&self.out.project);
        if is_held { Access::Layered } else { Access::Write }
    }

    fn note_unmapped(&mut self, real: &Path, guest: &Path) {
        if !self.engine.capabilities().own_mounts && real != guest {
            self.out.notices.push(format!(
                "the {} engine cannot remap paths, so {real:?} stays there instead of at {guest:?}",
                self.engine
            ));
        }
    }

    /// The absolute paths that the relative `path` may mean, the nearer first.
    pub(super) fn candidates(&mut self, path: &Path) -> Vec<PathBuf> {
        let mut both = vec![self.host.cwd.join(path), self.out.project.join(path)];
        both.dedup();
        let existing: Vec<_> =
            both.iter().filter(|path| self.lookup.existing(path).is_some()).cloned().collect();
        both.truncate(1);
        if existing.is_empty() { both } else { existing }
    }

    /// Whether `path`, if it is relative, must not start where the caller happens to stand: names
    /// such as `.git/config` exist there too, in a project that has nothing to do with the run.
    fn is_in_workspace(&self, path: &Path) -> bool {
        self.policy.is_workspace()
            && !self.host.cwd.starts_with(&self.out.project)
            && !path.starts_with("..")
    }

    pub(super) fn find_grants(&mut self) -> Result<Vec<Granted>, Error> {
        let mut grants = Vec::new();
        for (rule, origin) in &self.policy.rules {
            if let Rule::Grant { grant, path, guest } = rule {
                grants.push(self.find_grant(*grant, path, guest.as_deref(), origin)?);
            }
        }
        if self.policy.ssh_agent {
            let socket = self.host.ssh_agent.as_ref().ok_or_else(|| {
                Error::new(
                    ErrorKind::MissingPath,
                    "--ssh-agent was given, but SSH_AUTH_SOCK is not set",
                    "start an agent with `eval $(ssh-agent)`, or leave the flag out",
                )
            })?;
            grants.push(self.find_grant(Grant::Socket, socket, None, &Origin::Caller)?);
        }
        for granted in grants.iter().filter(|granted| granted.grant == Grant::Write) {
            self.writable.insert(granted.found.real.as_os_str().to_owned());
        }
        let escape = grants.iter().find_map(|granted| {
            self.escaping_link(&granted.found).map(|link| (link, &granted.found.real))
        });
        match escape {
            None => Ok(grants),
            Some((link, real)) => Err(Error::new(
                ErrorKind::Forbidden,
                format!(
                    "{:?} is a link that a sandbox could have made, and leads to {real:?}",
                    link.at
                ),
                format!("if you mean that place, grant {real:?} by its own name"),
            )),
        }
    }

    fn find_grant(
        &mut self,
        grant: Grant,
        path: &Path,
        guest: Option<&Path>,
        origin: &Origin,
    ) -> Result<Granted, Error> {
        let what = &origin.cite(if guest.is_some() { "the bind source" } else { grant.flag() });
        let path = match grant == Grant::Write && guest.is_none() && self.is_in_workspace(path) {
            true => self.out.project.join(path),
            false => self.candidates(path).swap_remove(0),
        };
        // A forbidden place is refused as such, whether or not it exists yet.
        if let Ok(found) = self.lookup.find(&path)
            && !found.real.starts_with(&self.out.project)
        {
            self.check_grant(what, grant, &found.real)?;
        }
        let found = self.require(what, &path)?;
        let mismatch = match (grant, &found.entry) {
            (Grant::Device, Some(Entry::Device)) | (Grant::Socket, Some(Entry::Socket)) => None,
            (Grant::Device, Some(Entry::Dir)) if found.real.starts_with("/dev") => None,
            (Grant::Device, _) => Some(("is not a device", "use --read or --write for files")),
            (Grant::Socket, _) => Some(("is not a socket", "use --read or --write for files")),
            (_, Some(Entry::Device)) => Some(("is a device", "grant it with --device")),
            (_, Some(Entry::Socket)) if guest.is_none() => {
                Some(("is a socket", "grant it with --socket"))
            }
            (Grant::Cache, Some(Entry::File)) => {
                Some(("is not a folder", "name the cache's folder"))
            }
            _ => None,
        };
        if let Some((problem, hint)) = mismatch {
            return Err(Error::invalid(format!("{what} {path:?} {problem}"), hint));
        }
        let grant = if found.entry == Some(Entry::Socket) { Grant::Socket } else { grant };
        Ok(Granted { grant, found, guest: guest.map(normalize), origin: origin.clone() })
    }

    pub(super) fn place_grants(&mut self, mut grants: Vec<Granted>) -> Result<(), Error> {
        // Of two grants for one place the later stands, and so the stronger must come last.
        grants.sort_by_key(|granted| granted.grant);
        for Granted { grant, found, guest, origin } in grants {
            let guest = match guest {
                Some(guest) if self.engine.capabilities().own_mounts => guest,
                unmapped => {
                    unmapped.inspect(|guest| self.note_unmapped(&found.real, guest));
                    self.keep_links(&found, &origin);
                    self.guest_of(&found.real)
                }
            };
            let (is_dir, source) = (found.is_dir(), found.real);
            if let Some(taken) = self.tree.at(&guest) {
                if taken.kind.shown() != Some(&source) {
                    return Err(Error::invalid(
                        format!("two different paths are to appear at {guest:?}"),
                        "give each its own place inside",
                    ));
                }
                if grant == Grant::Read {
                    continue;
                }
            }
            let kind = match grant {
                Grant::Read => MountKind::Bind { source, is_dir, access: Access::Read },
                Grant::Write => {
                    MountKind::Bind { access: self.write_access(&source), source, is_dir }
                }
                Grant::Cache => match self.cache_mount((source, true), &guest, None) {
                    Some(kind) => kind,
                    None => continue,
                },
                Grant::Device => MountKind::Device { source, is_dir },
                Grant::Socket => MountKind::Socket { source },
            };
            self.tree.put(guest, kind, origin);
        }
        Ok(())
    }
}
