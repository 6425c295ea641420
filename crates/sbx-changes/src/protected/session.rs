//! The store while it is locked.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use sbx_escape::printable_path;
use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};

use super::Protected;
use super::blobs::{self, Blobs};
use super::record::{Hold, Record};
use super::slot::{self, Open};
use crate::dir::{Dir, WRITE};
use crate::entry::LockGuard;
use crate::stored::{self, Escaped, Found};
use crate::text::Context;

const LOCK: &str = "state.lock";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) records: BTreeMap<Escaped, Record>,
    /// For each of git's indexes, the entries that sbx has told it to leave alone.
    pub(super) skipped: BTreeMap<Escaped, Vec<Escaped>>,
}

pub(super) struct Session<'p> {
    pub(super) store: &'p Protected,
    pub(super) blobs: Blobs,
    pub(super) state: State,
    saved: State,
    /// The commands that are running or whose sbx was killed, apart from the caller's.
    pub(super) others: Vec<Open>,
    /// What the user must be told.
    pub(super) notices: Vec<String>,
    _lock: LockGuard,
}

impl Protected {
    fn state_file(&self) -> PathBuf {
        self.dir.join("state.json")
    }

    pub(super) fn exists(&self) -> bool {
        self.dir.join(slot::FOLDER).exists()
    }

    /// Whether somebody is reading or writing the store at this moment.
    pub fn is_locked(&self) -> bool {
        let is_taken = |it: LockGuard| matches!(it.0.try_lock(), Err(TryLockError::WouldBlock));
        File::open(self.dir.join(LOCK)).map(LockGuard).is_ok_and(is_taken)
    }

    pub(super) fn lock_file(&self) -> Result<LockGuard, Error> {
        let path = self.dir.join(LOCK);
        let file = File::options().append(true).create(true).open(&path).at("open", &path)?;
        file.lock().at("lock", &path)?;
        Ok(LockGuard(file))
    }

    pub(super) fn load(&self) -> Result<State, Error> {
        match stored::find(&self.state_file())? {
            Found::Damaged => Err(self.damaged()),
            found => Ok(found.whole().unwrap_or_default()),
        }
    }

    fn damaged(&self) -> Error {
        let message = format!("{} is damaged", printable_path(&self.state_file()));
        let hint = "let the project's runs end, and run `sbx discard`, which sets its files aside";
        Error::new(ErrorKind::Invalid, message, hint)
    }

    /// Starts afresh from the host's files, and says where all that the store had has gone.
    fn set_aside(&self) -> Result<String, Error> {
        let is_free = |path: &PathBuf| !path.exists();
        let aside = (1..).map(|number| self.dir.join(format!("damaged-{number}"))).find(is_free);
        let aside = aside.unwrap_or_default();
        let move_all = || {
            // The copies themselves stay, since a run may be mounting them.
            let copies = fs::read_dir(self.dir.join("copies"))?.flatten();
            let copies = copies.map(|copy| Path::new("copies").join(copy.file_name()));
            for folder in copies.chain([blobs::FOLDER, slot::FOLDER].map(PathBuf::from)) {
                fs::create_dir_all(aside.join(&folder))?;
                let from = Dir::open(&self.dir.join(&folder), WRITE)?;
                let to = Dir::open(&aside.join(&folder), WRITE)?;
                from.names()?.iter().try_for_each(|name| from.move_to(name, &to, name))?;
            }
            fs::rename(self.state_file(), aside.join("state.json"))
        };
        move_all().at("make", &aside)?;
        Ok(format!(
            "sbx's record of the protected files was damaged, so yours count as they are now; check them if a run was cut off, and find what was held in {}",
            printable_path(&aside)
        ))
    }

    /// Locks the store, for the holder of the slot `own` if there is one.
    pub(super) fn lock(&self, own: Option<u32>) -> Result<Session<'_>, Error> {
        let lock = self.lock_file()?;
        let mut others = slot::others(&self.dir, own).at("read", &self.dir)?;
        let (state, notices) = match stored::find::<State>(&self.state_file())? {
            Found::Damaged if own.is_some() || others.iter().any(|other| other.is_live) => {
                return Err(self.damaged());
            }
            Found::Damaged => {
                others.clear();
                (State::default(), vec![self.set_aside()?])
            }
            found => (found.whole().unwrap_or_default(), Vec::new()),
        };
        Ok(Session {
            store: self,
            blobs: Blobs::of(&self.dir),
            saved: state.clone(),
            state,
            others,
            notices,
            _lock: lock,
        })
    }
}

impl Session<'_> {
    pub(super) fn is_alone(&self) -> bool {
        self.others.iter().all(|other| !other.is_live)
    }

    /// Writes the state if it has changed. What is held is made to outlast a power cut.
    pub(super) fn save(&mut self) -> Result<(), Error> {
        self.state.records.retain(|_, record| !record.is_blank());
        if self.state == self.saved {
            return Ok(());
        }
        let (path, mut is_precious) = (self.store.state_file(), false);
        for (file, record) in &self.state.records {
            let before = self.saved.records.get(file).and_then(|record| record.hold.as_ref());
            is_precious |= record.hold.is_some();
            if record.hold.is_some() && record.hold.as_ref() != before {
                record.versions().try_for_each(|it| self.blobs.sync(it)).at("keep", file)?;
            }
        }
        for (file, before) in &self.saved.records {
            // What was written to the host while a command ran may be the user's only copy.
            let is_displaced = |hold: &&Hold| hold.modified.is_some() || before.conflicts();
            let displaced = before.hold.as_ref().filter(is_displaced);
            let now = self.state.records.get(file);
            let held = now.and_then(|it| it.hold.as_ref()).map(|hold| &hold.version);
            let mut current = now.map(|it| &it.trusted).into_iter().chain(held);
            if let Some(version) = displaced.and_then(|hold| hold.version.as_ref())
                && !current.any(|kept| kept.as_ref() == Some(version))
                && let Ok(kept) = self.blobs.keep_as_earlier(file, version)
                // The command did not see what it has replaced.
                && before.conflicts()
                && held.is_some()
            {
                self.notices.push(format!(
                    "a newer change to {} has replaced the one that was held, which is now in {}",
                    printable_path(self.store.shown(file)),
                    printable_path(&kept)
                ));
            }
        }
        stored::save(&path, &self.state, is_precious)?;
        self.saved = self.state.clone();
        self.blobs.keep_only(self.state.records.values().flat_map(Record::versions));
        Ok(())
    }
}
