//! Dropping changes from the layer.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FileType, Mode, RenameFlags, XattrFlags};
use sbx_policy::Error;

use crate::baseline;
use crate::dir::{Dir, READ, WRITE};
use crate::entry::{Entry, TRASH};
use crate::journal::Unfinished;
use crate::pending::Pending;
use crate::row::{self, Row};
use crate::scan::{OPAQUE, is_opaque};
use crate::scope::Scope;
use crate::stamp::Stamp;
use crate::table::Table;
use crate::text::Context;

impl Pending {
    /// Drops every held change. What an interrupted `apply` has landed stays.
    pub fn discard(&self) -> Result<(), Error> {
        self.discard_paths(&[PathBuf::new()])
    }

    /// Drops the changes at and below `paths`, which are real paths or relative to the project.
    pub fn discard_paths(&self, paths: &[PathBuf]) -> Result<(), Error> {
        if !self.is_known() {
            return Ok(());
        }
        let _lock = self.entry.lock()?;
        self.entry.refuse_if_live()?;
        let scope = self.scope(paths);
        if scope.is_whole() {
            self.entry.abandon_journal()?;
            return self.entry.clear();
        }
        self.entry.resume(Unfinished::Hold)?;
        self.entry.drop_rows(scope.tops(), |_, _| true)
    }
}

impl Entry {
    /// Drops the copies that no diff shows, and that would keep the user's edits from the next run.
    pub(crate) fn drop_outdated(&self) -> Result<(), Error> {
        // A damaged table is for the next review to report.
        let table = Table::open(&self.dir)?;
        let paths = table.and_then(|table| baseline::outdated(&table, &self.trees.project).ok());
        // A deletion shows in no diff while the user is on a branch without its folder.
        let is_idle = |rows: &[Row], row: &Row| {
            let is_replaced = row.old.is_some() && !row.was_dir();
            !row.is_changed()
                && !row.changed_below
                && (is_replaced || row::tree(rows, &row.path).all(|it| it.new.is_some()))
        };
        match paths.filter(|paths| !paths.is_empty()) {
            Some(paths) => self.drop_rows(&paths, is_idle),
            None => Ok(()),
        }
    }

    /// Takes the chosen among the sorted `paths` out of the layer, which must not be mounted.
    fn drop_rows(
        &self,
        paths: &[PathBuf],
        is_chosen: fn(&[Row], &Row) -> bool,
    ) -> Result<(), Error> {
        let mut touched = paths.to_vec();
        let (rows, _) = self.rescan(&Scope::from_iter(touched.clone()))?;
        let inner_first = paths.iter().rev().filter_map(|path| row::find(&rows, path));
        for row in inner_first.filter(|row| is_chosen(&rows, row)) {
            if row.covered && row.old.is_some() {
                // What the user has added below a hidden folder must go on record as theirs.
                touched.extend(row.path.iter().next().map(PathBuf::from));
                let above: Vec<_> = row.path.ancestors().skip(1).collect();
                for folder in above.iter().rev().skip(1) {
                    self.uncover(folder)?;
                }
            }
            self.remove_atomically(&self.trees.upper, &row.path)?;
        }
        self.trim_baseline(&Scope::from_iter(touched))
    }

    /// Has the layer hide the entries of the project's `folder` one by one and not as a whole, so
    /// that one can come back. No step changes which names a run would see.
    fn uncover(&self, folder: &Path) -> Result<(), Error> {
        let uncover = || -> io::Result<()> {
            let lower = Dir::walk(&self.trees.project, folder, READ)?;
            let (parent, name) = Dir::holding(&self.trees.upper, folder, WRITE)?;
            let held = parent.stamp(name)?;
            if held.is_some_and(Stamp::is_whiteout) {
                let entry = Dir::open(&self.dir, WRITE)?;
                entry.remove_tree(TRASH.as_ref())?;
                fs::mkdirat(&entry, TRASH, Mode::RWXU)?;
                make_opaque(&entry.child(TRASH.as_ref(), WRITE)?)?;
                fs::renameat_with(&entry, TRASH, &parent, name, RenameFlags::EXCHANGE)?;
                parent.set_permissions(name, Stamp::new(&fs::fstat(&lower)?).permissions())?;
            } else if !held.is_some_and(Stamp::is_dir) {
                return Err(io::Error::other("a file is held in its place, so discard that"));
            }
            let upper = parent.child(name, WRITE)?;
            if !is_opaque(&upper) {
                return Ok(());
            }
            for name in lower.names()? {
                match upper.stamp(&name)? {
                    None => {
                        fs::mknodat(&upper, &name, FileType::CharacterDevice, Mode::empty(), 0)?
                    }
                    Some(held) if held.is_dir() => make_opaque(&upper.child(&name, WRITE)?)?,
                    Some(_) => {}
                }
            }
            Ok(fs::fremovexattr(&upper, OPAQUE)?)
        };
        uncover().at("bring back a part of", folder)
    }
}

fn make_opaque(dir: &Dir) -> io::Result<()> {
    Ok(fs::fsetxattr(dir, OPAQUE, b"y", XattrFlags::empty())?)
}
