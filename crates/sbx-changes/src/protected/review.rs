//! Listing, landing and dropping what is held.

use std::path::{Path, PathBuf};

use sbx_policy::Error;
use sbx_protected::Rule;

use super::Protected;
use super::blobs::Blobs;
use super::item::Item;
use super::record::{Record, Version};
use super::session::Session;
use super::slot::{self, Reach};
use crate::apply::{Applied, Apply};
use crate::dir::{Dir, WRITE};
use crate::named::Named;
use crate::review::{Change, Stored};
use crate::stamp::Stamp;
use crate::stored::Escaped;
use crate::text::Context;

impl Protected {
    /// The projects for which one of `stores` holds a change.
    pub fn projects(stores: &Path) -> Vec<PathBuf> {
        let stores = std::fs::read_dir(stores).into_iter().flatten().flatten();
        let states = stores.filter_map(|store| Self::new(store.path(), "").load().ok());
        let records = states.flat_map(|state| state.records.into_values());
        records.filter_map(|record| Some(record.hold?.project.to_path_buf())).collect()
    }

    /// What is held now, and what the user must be told. It may be called while commands run.
    pub fn changes(&self) -> Result<(Vec<Change>, Vec<String>), Error> {
        self.with_held(|session| session.changes(|file, record| self.is_own(file, record)))
    }

    /// Lands the changes that `request` names and allows. The others stay held, and refuse nothing.
    pub fn apply(&self, request: &Apply) -> Result<(Applied, Vec<String>), Error> {
        self.with_held(|session| {
            let names = request.naming(&self.project);
            let is_named = |file: &Path, record: &Record| self.is_own(file, record) && names(file);
            let lands =
                |record: &Record| request.allow_protected && (request.force || !record.conflicts());
            let landed = session.changes(|file, record| is_named(file, record) && lands(record));
            let skipped = session.changes(|file, record| is_named(file, record) && !lands(record));
            for (file, record) in &mut session.state.records {
                if is_named(file, record)
                    && lands(record)
                    && let Some(hold) = record.hold.take()
                {
                    record.trust(hold.version);
                }
            }
            Applied { landed, skipped }
        })
    }

    /// Drops the changes at and below `paths`, or all if there are none, and gives what the user
    /// must be told.
    pub fn discard(&self, paths: &[PathBuf]) -> Result<Vec<String>, Error> {
        let named = Named::new(&self.project, paths);
        let dropped = self.with_held(|session| {
            for (file, record) in &mut session.state.records {
                let is_named = paths.is_empty() || named.covers(file);
                if is_named && self.is_own(file, record) {
                    record.hold = None;
                }
            }
            (paths.is_empty() && session.is_alone()).then(|| session.empty_copies())
        });
        dropped.and_then(|(emptied, notices)| emptied.unwrap_or(Ok(())).map(|()| notices))
    }

    /// The user's version of `file`, or `None` if the user has none. That is what `read` gives,
    /// unless a command may have changed the file and has not been checked up on.
    pub fn trusted(
        &self,
        file: &Path,
        read: &dyn Fn() -> Result<Option<Vec<u8>>, Error>,
    ) -> Result<Option<Vec<u8>>, Error> {
        if !self.exists() {
            return read();
        }
        // As it nearly always is, which spares a crowd of runs one turn at the lock.
        if let Ok(now) = read()
            && self.is_trusted(file, now.as_deref())
        {
            return Ok(now);
        }
        // No command begins or ends meanwhile.
        let _lock = self.lock_file()?;
        let open = slot::others(&self.dir, None).at("read", &self.dir)?;
        let mut items = open.iter().flat_map(|other| &other.reach.items);
        if !items.any(|item| item.is_checked && item.path() == file) {
            return read();
        }
        let trusted = self.load()?.records.remove(file).and_then(|record| record.trusted);
        let bytes = Blobs::of(&self.dir).get(trusted.as_ref()).at("read the earlier", file)?;
        Ok(trusted.is_some_and(|version| !version.is_link()).then_some(bytes))
    }

    /// Whether `contents`, which `file` has just had, are on record as the user's. It takes no lock.
    fn is_trusted(&self, file: &Path, contents: Option<&[u8]>) -> bool {
        let Ok(mut state) = self.load() else { return false };
        let trusted = state.records.remove(file).and_then(|record| record.trusted);
        !trusted.as_ref().is_some_and(Version::is_link)
            && trusted.map(|version| version.hash) == contents.map(crate::content::hash)
    }

    /// Another work tree's own files are for a review there.
    fn is_own(&self, file: &Path, record: &Record) -> bool {
        file.starts_with(&self.project)
            || record.origin.git_dir.is_some()
            || record.hold.as_ref().is_some_and(|hold| *hold.project == self.project)
    }

    /// Runs `decide` on records that are up to date, and makes the files as it leaves them.
    fn with_held<T: Default>(
        &self,
        decide: impl FnOnce(&mut Session<'_>) -> T,
    ) -> Result<(T, Vec<String>), Error> {
        if !self.exists() {
            return Ok(Default::default());
        }
        let mut session = self.lock(None)?;
        session.mark_left_checkouts();
        session.catch_up(|_| true)?;
        let held = session.state.records.iter().filter(|(_, record)| record.hold.is_some());
        let item = |(file, record): (&Escaped, &Record)| Item {
            origin: record.origin.clone(),
            ..Item::new(file.to_path_buf(), record.origin.rule, PathBuf::new(), None)
        };
        let reach =
            Reach { project: Escaped(self.project.clone()), items: held.map(item).collect() };
        let visited = session.survey_alone(&reach);
        let decided = decide(&mut session);
        session.settle(&visited)?;
        // A running command should see it at once.
        session.catch_up(|other| other.is_live)?;
        Ok((decided, std::mem::take(&mut session.notices)))
    }
}

impl Session<'_> {
    /// The held changes that `is_chosen`.
    pub(super) fn changes(&self, is_chosen: impl Fn(&Path, &Record) -> bool) -> Vec<Change> {
        let change = |(file, record): (&Escaped, &Record)| {
            let hold = record.hold.as_ref().filter(|_| is_chosen(file, record))?;
            let [old, new] = [&record.trusted, &hold.version].map(Option::as_ref);
            let sides = [old, new].map(|it| self.blobs.get(it));
            let is_whole = sides.iter().all(Result::is_ok);
            let [before, after] = sides.map(Result::unwrap_or_default);
            let stamp = |version: &Version| Stamp::with_mode(version.mode);
            let keys = match record.origin.rule {
                Rule::GitConfig => sbx_git::changed_keys(&before, &after),
                _ => Vec::new(),
            };
            let path = self.store.shown(file).to_owned();
            let stored = Stored { before, after, is_whole, keys };
            Some(Change::stored(path, [old.map(stamp), new.map(stamp)], stored, record.conflicts()))
        };
        self.state.records.iter().filter_map(change).collect()
    }

    /// Removes from each copy what no record accounts for, such as a tree too large to look at.
    /// The copies themselves, and their empty folders, may be mounted in an instance.
    fn empty_copies(&mut self) -> Result<(), Error> {
        let folder = self.store.dir.join("copies");
        let copies = std::fs::read_dir(&folder).at("read", &folder)?;
        for copy in copies.flatten().map(|entry| entry.path()) {
            let probe = Item::new(copy.clone(), Rule::Program, folder.clone(), None);
            if super::observe::Place::host(&folder).list(&probe, false).is_ok() {
                continue;
            }
            self.state.records.values_mut().for_each(|it| drop(it.in_copies.remove(&*copy)));
            self.save()?;
            empty(&copy).at("empty", &copy)?;
        }
        Ok(())
    }
}

fn empty(folder: &Path) -> std::io::Result<()> {
    let dir = Dir::open(folder, WRITE)?;
    dir.names()?.iter().try_for_each(|name| dir.remove_tree(name))
}
