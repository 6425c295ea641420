//! New subfolders that are too large to pass from a copy file by file, such as a work tree.

use std::io;

use sbx_escape::printable_path;
use sbx_protected::Rule;

use super::item::{Item, rule_for};
use super::observe::Place;
use super::session::Session;
use crate::dir::{Dir, WRITE};

impl Session<'_> {
    /// Moves those of `item` to the host, unless one of `all` protects them. No command may run.
    pub(super) fn hand_over_bulk(&mut self, item: &Item, all: &[Item]) {
        if let Some(copy) = Place::copy(item).filter(|_| item.origin.rule == Rule::Unprotected)
            && copy.list(item, false).is_err()
        {
            // What stays is reported when the copy is next looked at.
            let _ = self.move_subfolders(item, copy, all);
        }
    }

    fn move_subfolders(&mut self, item: &Item, copy: Place<'_>, all: &[Item]) -> io::Result<()> {
        let (host, from) = (Place::host(&item.origin.root), Dir::open(copy.root, WRITE)?);
        for name in from.names()? {
            let path = item.path.join(&name);
            let is_dir = from.stamp(&name)?.is_some_and(|stamp| stamp.is_dir());
            if !is_dir || !item.covers(&path) || rule_for(all, &path) != Rule::Unprotected {
                continue;
            }
            let to = host.make_folder(&item.path)?;
            if to.stamp(&name)?.is_some() {
                let aside = host.displace(&path)?;
                let [path, aside] = [&path, &aside].map(|it| printable_path(self.store.shown(it)));
                self.notices
                    .push(format!("what was in {path} before the command ended is in {aside}"));
            }
            from.move_to(&name, &to, &name)?;
            self.state.records.retain(|file, _| !file.starts_with(&path));
        }
        Ok(())
    }
}
