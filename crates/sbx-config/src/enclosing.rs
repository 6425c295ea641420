//! What a project inherits from a project around it.
//!
//! A command can make any folder a repository, and so the next run's project. That run must not
//! lose the restrictions that it would have had.

use std::path::Path;

use crate::layer::Entry;
use crate::{Config, Result, Setting};

impl Config {
    /// Counts whatever `outer` sets without widening among the user's own settings.
    pub(crate) fn inherit(&mut self, outer: &Self) -> Result<()> {
        let names = outer.sandboxes().into_iter().map(Some);
        for name in [None].into_iter().chain(names) {
            let baseline = self.baseline(name.or(self.user.default_name()));
            let tightens = |entry: &&Entry| {
                is_inherited(&entry.setting, &self.sources.project)
                    && !baseline.has(&entry.setting)
                    && !baseline.is_widened_by(entry)
            };
            let entries: Vec<_> =
                outer.select(name)?.entries.into_iter().filter(tightens).cloned().collect();
            match name {
                Some(name) => {
                    self.user.sandboxes.entry(name.into()).or_default().entries.extend(entries)
                }
                None => self.user.top.extend(entries),
            }
        }
        Ok(())
    }
}

fn is_inherited(setting: &Setting, project: &Path) -> bool {
    match setting {
        // As the user's own, a grant could undo a restriction of any other sandbox.
        Setting::Read(_) | Setting::Write(_) | Setting::Cache(_) => false,
        // No command can have made a repository there.
        Setting::Hide(path) | Setting::Protect(path) => !project.starts_with(path),
        _ => true,
    }
}
