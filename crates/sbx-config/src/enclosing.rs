//! What a project inherits from a project around it.
//!
//! A command can make any folder a repository, and so the next run's project. That run must not
//! lose the restrictions that it would have had.

use std::path::Path;

use crate::Setting::*;
use crate::layer::{Entry, standing};
use crate::{Config, Result, Setting};

impl Config {
    /// Counts the restrictions of `outer` among the user's own settings.
    pub(crate) fn inherit(&mut self, outer: &Self) -> Result<()> {
        let top = self.lacking(outer, None)?;
        for name in outer.sandboxes() {
            let entries = self.lacking(outer, Some(name))?;
            self.user.sandboxes.entry(name.into()).or_default().entries.extend(entries);
        }
        self.user.top.extend(top);
        Ok(())
    }

    /// The restrictions that the sandbox `name` has in `outer` and not here. A worktree's own copy
    /// of the file has most of them.
    fn lacking(&self, outer: &Self, name: Option<&str>) -> Result<Vec<Entry>> {
        let baseline = self.baseline(name.or(self.user.default_name()));
        let lineage = self.file.lineage(name.or(self.file.default_name()));
        let own = standing(self.file.entries(&lineage));
        let is_lacking = |entry: &Entry| {
            // The file could repeat one of these, and open a path within it.
            let is_path = matches!(entry.setting, Hide(_) | HideGlob(_) | Protect(_));
            (is_path || !own.iter().any(|own| own.setting == entry.setting))
                && !baseline.has(&entry.setting)
                && !baseline.is_widened_by(entry)
        };
        let entries = outer.select(name)?.entries;
        let inherited = entries.iter().filter_map(|entry| {
            let setting = restriction(&entry.setting, &entries, &self.sources.project)?;
            Some(Entry { setting, place: entry.place.clone() })
        });
        Ok(inherited.filter(is_lacking).collect())
    }
}

/// What `setting`, which is one of `all`, forbids in the inner `project`.
fn restriction(setting: &Setting, all: &[&Entry], project: &Path) -> Option<Setting> {
    let covers =
        |entry: &&Entry| matches!(&entry.setting, Write(path) if project.starts_with(path));
    let is_kept = match setting {
        Read(path) | Cache(path) if path.starts_with(project) && path != project => {
            return Some(Protect(path.clone()));
        }
        // No command can have made a repository there.
        Hide(path) | Protect(path) => !project.starts_with(path),
        ReadOnly(_) => !all.iter().any(covers),
        // These widen nothing in the outer project, but forbid nothing either.
        Read(_) | Write(_) | Cache(_) | Env(_) | Workdir(_) | MaxOutput(_) => false,
        // The trust rule decides, so that a new restriction is not lost.
        _ => true,
    };
    is_kept.then(|| setting.clone())
}
