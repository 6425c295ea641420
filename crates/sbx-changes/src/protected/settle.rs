//! Giving the host and the copies the versions that the records ask for.

use std::io;
use std::path::Path;

use sbx_escape::printable_path;
use sbx_policy::Error;
use sbx_protected::Rule;

use super::observe::Place;
use super::place::{Method, is_race};
use super::record::{Record, Seen, Version};
use super::session::Session;
use super::survey::Visited;
use crate::stored::Escaped;
use crate::text::Context;

impl Session<'_> {
    /// Gives the host and each copy the versions that they should have.
    pub(super) fn settle(&mut self, visited: &[Visited<'_>]) -> Result<(), Error> {
        // What is about to be replaced must be on record first.
        self.save()?;
        let mut writes = Vec::new();
        for found in visited {
            let is_own = |file: &Path| found.item.covers(file) && !found.item.is_sample(file);
            for (file, record) in self.state.records.iter().filter(|(file, _)| is_own(file)) {
                let sides = [None].into_iter().chain(found.item.copy.as_ref().map(Some));
                let due =
                    sides.filter(|copy| is_due(record, *copy) || found.linked.contains(&file.0));
                writes.extend(
                    due.map(|copy| (wanted(record, copy).is_some(), file.clone(), found, copy)),
                );
            }
        }
        // What goes may be in the way of what comes.
        writes.sort_by_key(|(stays, ..)| *stays);
        for (_, file, found, copy) in writes {
            if let Err(cause) = self.write(&file, found, copy)
                && !is_race(&cause)
            {
                let (side, file) = (copy.map_or("", |_| "the copy of "), self.store.shown(&file));
                let file = printable_path(file);
                self.notices
                    .push(format!("cannot write {side}{file}: {cause}; the next run tries again"));
            }
        }
        for found in visited {
            let Some(place) = Place::copy(found.item) else { continue };
            let mount_points = found.item.excepted.iter().map(|folder| &folder.0);
            for folder in found.folders.iter().chain(mount_points) {
                // A command may have left a file there, which the records then say.
                if place.make_folder(folder).is_err()
                    && found.item.excepted.iter().any(|it| it.0 == *folder)
                {
                    place
                        .displace(folder)
                        .and_then(|_| place.make_folder(folder))
                        .at("copy", folder)?;
                }
            }
        }
        self.save()
    }

    fn write(
        &mut self,
        file: &Path,
        found: &Visited<'_>,
        copy: Option<&Escaped>,
    ) -> io::Result<()> {
        let Some(record) = self.state.records.get(file).cloned() else { return Ok(()) };
        if !is_due(&record, copy) && (copy.is_some() || !found.linked.iter().any(|it| it == file)) {
            return Ok(());
        }
        let (item, seen) = (found.item, seen_at(&record, copy));
        let place = copy.and(Place::copy(item)).unwrap_or(Place::host(&item.origin.root));
        let written = match wanted(&record, copy) {
            // Git expects its own folders to stay.
            None if copy.is_some() || item.origin.git_dir.is_some() => {
                place.remove(file, seen, &item.path).map(|()| None)?
            }
            None => place.remove(file, seen, &item.origin.root).map(|()| None)?,
            Some(version) => {
                let method = match (record.origin.rule, copy) {
                    (Rule::GitConfig, Some(_)) => Method::GitLock,
                    (Rule::GitConfig, None) if !found.is_exposed => Method::InPlace,
                    _ => Method::Rename,
                };
                let bytes = self.blobs.get(Some(version))?;
                let modified = record.modified(version);
                let write = || place.write(file, seen, (version, &bytes), modified, method);
                Some(write().or_else(|cause| {
                    use io::ErrorKind::{IsADirectory, NotADirectory};
                    let is_blocked = matches!(cause.kind(), IsADirectory | NotADirectory);
                    if !is_blocked || copy.is_none() && !found.is_exposed {
                        return Err(cause);
                    }
                    self.displace(place, file, &cause).and_then(|()| write())
                })?)
            }
        };
        let Some(record) = self.state.records.get_mut(file) else { return Ok(()) };
        match (copy, written) {
            (None, written) => record.on_host = written,
            (Some(copy), Some(written)) => drop(record.in_copies.insert(copy.clone(), written)),
            (Some(copy), None) => drop(record.in_copies.remove(copy)),
        }
        Ok(())
    }
}

fn wanted<'r>(record: &'r Record, copy: Option<&Escaped>) -> Option<&'r Version> {
    if copy.is_some() { record.inside() } else { record.outside() }.as_ref()
}

fn seen_at<'r>(record: &'r Record, copy: Option<&Escaped>) -> Option<&'r Seen> {
    copy.map_or(record.on_host.as_ref(), |copy| record.in_copies.get(copy))
}

fn is_due(record: &Record, copy: Option<&Escaped>) -> bool {
    seen_at(record, copy).map(|seen| &seen.version) != wanted(record, copy)
}
