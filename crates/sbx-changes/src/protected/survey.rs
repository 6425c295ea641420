//! Finding out who has changed which protected file, on the host and in the copies.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sbx_escape::printable_path;
use sbx_protected::Rule;

use super::item::{Item, Origin, rule_for};
use super::judge::Judge;
use super::observe::{Listing, Place};
use super::place::Method;
use super::record::{Record, Seen, Version, version_of};
use super::session::Session;
use super::slot::{Open, Reach};
use crate::dir::{Dir, READ, unless_gone};
use crate::stored::Escaped;

/// Where the caller's own command stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// It has not begun, or there is none.
    Before,
    /// It is running in this window, so only what has a copy is attended to.
    During(u32),
    After,
}

/// Who may have written a file on the host.
#[derive(Clone, PartialEq, Eq)]
enum Writer {
    User,
    /// The caller's command, or those in these windows, which then keep what they wrote.
    Command(Vec<u32>),
    /// A command whose sbx was killed, or the user since.
    Unknown,
}

/// An item that has been looked at.
pub(super) struct Visited<'r> {
    pub(super) item: &'r Item,
    /// The folders that the host has in it, and its copy lacks.
    pub(super) folders: Vec<PathBuf>,
    /// The files on the host that a command may have given a second name.
    pub(super) linked: Vec<PathBuf>,
    pub(super) is_exposed: bool,
}

impl Session<'_> {
    /// Notes who has changed what. Gives the items to [`settle`](Self::settle), and those that
    /// cannot be held on the host as they are.
    pub(super) fn survey<'r>(
        &mut self,
        reach: &'r Reach,
        phase: Phase,
    ) -> (Vec<Visited<'r>>, Vec<PathBuf>) {
        let (mut visited, mut unfit) = (Vec::new(), Vec::new());
        let is_running = matches!(phase, Phase::During(_));
        let is_due = |item: &&Item| item.copy.is_some() || item.is_checked && !is_running;
        // Most do not exist, and neither do their folders.
        let mut missing_folder: Option<&Path> = None;
        for item in reach.items.iter().filter(is_due) {
            if item.copy.is_none() && !self.state.records.keys().any(|file| item.covers(file)) {
                let folder =
                    item.path.parent().filter(|it| it.as_os_str() != item.origin.root.as_os_str());
                let is_gone = |path: &Path| {
                    rustix::fs::lstat(path).is_err_and(|it| it == rustix::io::Errno::NOENT)
                };
                if item.is_missing && phase == Phase::Before
                    || folder.is_some() && folder == missing_folder
                {
                    continue;
                }
                if is_gone(&item.path) {
                    missing_folder =
                        folder.filter(|it| item.origin.git_dir.is_none() && is_gone(it));
                    continue;
                }
            }
            match self.survey_host(reach, item, phase) {
                Ok(mut found) => match self.survey_copy(reach, &mut found) {
                    Ok(()) => visited.push(found),
                    Err(cause) => self.notices.push(format!(
                        "the changes in {} reach no further than {}: {cause}; take from there what you need, since `sbx discard` drops them",
                        printable_path(self.store.shown(&item.path)),
                        printable_path(item.copy.as_deref().unwrap_or(&item.path)),
                    )),
                },
                Err(_) => unfit.push(item.path.to_path_buf()),
            }
        }
        (visited, unfit)
    }

    /// Notes what the user has done to a file that no running command lists.
    pub(super) fn survey_alone<'r>(&mut self, reach: &'r Reach) -> Vec<Visited<'r>> {
        reach
            .items
            .iter()
            .filter_map(|item| self.survey_host(reach, item, Phase::Before).ok())
            .collect()
    }

    fn others_by_reach(&self) -> impl Iterator<Item = &[Open]> {
        self.others.chunk_by(|a, b| Rc::ptr_eq(&a.reach, &b.reach))
    }

    /// Whether another command was given the host's own `file` from its start.
    fn others_check(&self, file: &Path) -> bool {
        self.others_by_reach()
            .flat_map(|all| &all[0].reach.items)
            .any(|item| item.is_checked && item.covers(file))
    }

    fn writer(&self, reach: &Reach, item: &Item, file: &Path, phase: Phase) -> Writer {
        let exposing =
            || self.others_by_reach().filter(|all| all[0].reach.exposes(item, file)).flatten();
        let live: Vec<_> = exposing().filter(|it| it.is_live).map(|it| it.number).collect();
        match phase {
            Phase::After if reach.checks(file) => Writer::Command(Vec::new()),
            Phase::During(own) if reach.checks(file) => Writer::Command(vec![own]),
            _ if !live.is_empty() => Writer::Command(live),
            _ if exposing().next().is_some() => Writer::Unknown,
            _ => Writer::User,
        }
    }

    fn files_of(&self, item: &Item, listing: &Listing) -> BTreeSet<PathBuf> {
        let recorded =
            self.state.records.keys().filter(|it| item.covers(it) && !item.is_sample(it));
        recorded.map(|file| file.to_path_buf()).chain(listing.files.keys().cloned()).collect()
    }

    fn survey_host<'r>(
        &mut self,
        reach: &Reach,
        item: &'r Item,
        phase: Phase,
    ) -> io::Result<Visited<'r>> {
        let place = Place::host(&item.origin.root);
        let writer = self.writer(reach, item, &item.path, phase);
        let is_exposed = matches!(writer, Writer::Command(_));
        let can_displace = is_exposed && item.origin.rule != Rule::Unprotected;
        let listing = place.list(item, writer != Writer::User).or_else(|cause| {
            // A command's way to get past the check must not be to make it fail.
            if !can_displace {
                return Err(cause);
            }
            self.displace(place, &item.path, &cause)?;
            place.list(item, true)
        })?;
        let mut linked = Vec::new();
        for file in self.files_of(item, &listing) {
            let before = self.state.records.get(&*file).and_then(|it| it.on_host.clone());
            // A write through a mapping may leave the times as they were.
            let believed = before.as_ref().filter(|_| writer == Writer::User);
            let mut stamp = listing.files.get(&file).copied();
            if stamp.is_none() && before.is_some() && !file.starts_with(&item.path) {
                // A link on the way is only listed if something is behind it.
                stamp = place.read(&file).ok().map(|(_, stamp)| stamp);
            }
            let seen = match place.see(&file, stamp, believed, &self.blobs) {
                // Nor must it be to fill the disk.
                Err(cause) if can_displace && stamp != before.as_ref().map(|it| it.stamp) => {
                    self.displace(place, &file, &cause)?;
                    // That is no deletion, so the versions on record stay.
                    self.state.records.get_mut(&*file).into_iter().for_each(|it| it.on_host = None);
                    continue;
                }
                seen => seen?,
            };
            let writer = match seen {
                // The user took it away with the folder.
                None if item.copy.is_some() && !item.is_linked() && !self.others_check(&file) => {
                    Writer::User
                }
                _ => self.writer(reach, item, &file, phase),
            };
            let is_touched = seen.as_ref().map(|it| it.stamp) != before.as_ref().map(|it| it.stamp);
            if writer != Writer::User && is_touched && stamp.is_some_and(|it| it.has_other_names())
            {
                linked.push(file.clone());
            }
            self.note_on_host(reach, item, file, seen, writer)?;
        }
        Ok(Visited { item, folders: listing.folders, linked, is_exposed })
    }

    fn record(&mut self, reach: &Reach, item: &Item, file: &Path) -> Record {
        let origin = Origin { rule: rule_for(&reach.items, file), ..item.origin.clone() };
        let known = self.state.records.get(file).cloned();
        Record { origin: origin.clone(), ..known.unwrap_or_else(|| Record::new(origin)) }
    }

    fn note_on_host(
        &mut self,
        reach: &Reach,
        item: &Item,
        file: PathBuf,
        seen: Option<Seen>,
        writer: Writer,
    ) -> io::Result<()> {
        let new = version_of(seen.as_ref());
        if let Some(record) = self.state.records.get_mut(&*file)
            && version_of(record.on_host.as_ref()) == new
            && (new.is_some() || record.hold.is_none() || !is_orphaned(item))
        {
            record.on_host = seen;
            return Ok(());
        }
        let mut record = self.record(reach, item, &file);
        let from = version_of(record.on_host.as_ref());
        let judge =
            Judge { file: &file, items: &reach.items, project: &reach.project, blobs: &self.blobs };
        match writer {
            _ if new.is_none() && is_orphaned(item) => {
                record.trusted = None;
                let held = record.hold.take().and_then(|hold| hold.version);
                // A command that removes the repository has undone its own change.
                if let Some(version) = held.filter(|_| !matches!(writer, Writer::Command(_))) {
                    self.keep_orphan(&file, &version)?;
                }
            }
            Writer::User => judge.by_user(&mut record, new)?,
            Writer::Command(windows) => {
                self.notices.extend(judge.by_command(&mut record, &from, new)?);
                record.shown_for.extend(windows);
            }
            // sbx was killed as it put the held version there for a command.
            Writer::Unknown if record.hold.is_some() && new == *record.inside() => {}
            Writer::Unknown => {
                let mut judged = record.clone();
                judged.hold.take_if(|_| record.conflicts());
                self.notices.extend(judge.by_command(&mut judged, &from, new.clone())?);
                if judged.hold.is_some() {
                    self.warn_of_unchecked(&file, record.trusted.as_ref())?;
                }
                record.hold.take_if(|hold| hold.version == new);
                record.trusted = new;
            }
        }
        record.note_time(seen.as_ref());
        record.on_host = seen;
        self.state.records.insert(Escaped(file), record);
        Ok(())
    }

    fn keep_orphan(&mut self, file: &Path, held: &Version) -> io::Result<()> {
        let kept = self.blobs.keep_as_earlier(file, held)?;
        self.notices.push(format!(
            "the repository of {} has gone, so the change that was held for it is now in {}",
            printable_path(self.store.shown(file)),
            printable_path(&kept)
        ));
        Ok(())
    }

    fn warn_of_unchecked(&mut self, file: &Path, earlier: Option<&Version>) -> io::Result<()> {
        let mut notice = format!(
            "a run ended unchecked, as when sbx was killed, and {} has changed since that run began; unless you changed it, read it before you use this project on the host",
            printable_path(self.store.shown(file))
        );
        if let Some(version) = earlier {
            let kept = self.blobs.keep_as_earlier(file, version)?;
            notice += &format!("; what it held before is in {}", printable_path(&kept));
        }
        self.notices.push(notice);
        Ok(())
    }

    fn survey_copy(&mut self, reach: &Reach, visited: &mut Visited<'_>) -> io::Result<()> {
        let item = visited.item;
        let (Some(place), Some(copy)) = (Place::copy(item), &item.copy) else { return Ok(()) };
        if !copy.exists() {
            return self.make_copy(item, place);
        }
        let listing = place.list(item, false)?;
        visited.folders.retain(|folder| !listing.folders.contains(folder));
        for file in self.files_of(item, &listing) {
            let before = self.state.records.get(&*file).and_then(|it| it.in_copies.get(copy));
            let seen = place.see(&file, listing.files.get(&file).copied(), before, &self.blobs)?;
            if seen.as_ref() == before {
                continue;
            }
            let (from, new) = (version_of(before), version_of(seen.as_ref()));
            let mut record = self.record(reach, item, &file);
            if from != new {
                let (items, project) = (&reach.items[..], &reach.project);
                let judge = Judge { file: &file, items, project, blobs: &self.blobs };
                self.notices.extend(judge.by_command(&mut record, &from, new)?);
            }
            record.in_copies.remove(copy);
            record.in_copies.extend(seen.map(|seen| (copy.clone(), seen)));
            self.state.records.insert(Escaped(file), record);
        }
        Ok(())
    }

    fn make_copy(&mut self, item: &Item, place: Place<'_>) -> io::Result<()> {
        self.state
            .records
            .values_mut()
            .for_each(|record| drop(record.in_copies.remove(place.root)));
        self.save().map_err(io::Error::other).and_then(|()| std::fs::create_dir(place.root))?;
        let host = Place::host(&item.origin.root);
        for sample in host.list(item, false)?.samples {
            if let Ok((bytes, stamp)) = host.read(&sample) {
                let mode = stamp.kind().as_raw_mode() | stamp.permissions();
                let version = Version { hash: String::new(), mode };
                place.write(&sample, None, (&version, &bytes), None, Method::Rename)?;
            }
        }
        Ok(())
    }

    pub(super) fn displace(
        &mut self,
        place: Place<'_>,
        path: &Path,
        cause: &io::Error,
    ) -> io::Result<()> {
        let aside = place.displace(path)?;
        self.notices.push(format!(
            "what the command left at {} cannot be held ({cause}), so it is now {}",
            printable_path(self.store.shown(path)),
            printable_path(self.store.shown(&aside)),
        ));
        Ok(())
    }
}

/// Whether the git directory of `item` has gone, and its files with it.
fn is_orphaned(item: &Item) -> bool {
    let Origin { root, git_dir: Some(git_dir), .. } = &item.origin else { return false };
    let is_gone = |inside| matches!(unless_gone(Dir::walk(root, inside, READ)), Ok(None));
    git_dir.strip_prefix(root).is_ok_and(is_gone)
}
