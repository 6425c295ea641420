//! What the user gets without the project's file, and what in that file goes beyond it.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::inner_path::{InnerPath, special_links};
use crate::layer::Entry;
use crate::place::Place;
use crate::widening::UserSettings;
use crate::{Setting, Sources};

/// Where something wider is asked for, and what it is.
pub(crate) type Request = (Place, String);

/// One line for each request, in the order of the file.
pub(crate) fn lines(mut requests: Vec<Request>) -> Vec<String> {
    requests.sort_by(|(first, _), (second, _)| first.cmp(second));
    requests.iter().map(|(place, what)| format!("{place}: {what}")).collect()
}

pub(crate) struct Baseline<'a> {
    entries: Vec<&'a Entry>,
    /// These win over the project's values, but a more specific path would still undo them.
    later: &'a [Entry],
    sources: &'a Sources,
    guarded: OnceCell<Option<Vec<PathBuf>>>,
}

impl<'a> Baseline<'a> {
    pub(crate) fn new(entries: Vec<&'a Entry>, later: &'a [Entry], sources: &'a Sources) -> Self {
        Self { entries, later, sources, guarded: OnceCell::new() }
    }

    /// A request for each of `entries` that widens.
    pub(crate) fn widened_by<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Vec<Request> {
        let describe = |Entry { setting, place }: &Entry| {
            (place.clone(), format!("{} = {}", setting.key(), setting.display()))
        };
        entries.filter(|entry| self.is_widened_by(entry)).map(describe).collect()
    }

    pub(crate) fn is_widened_by(&self, Entry { setting, place }: &Entry) -> bool {
        let own = self.settings().find(|own| own.key() == setting.key());
        !matches!(place, Place::Default(_)) && !self.has(setting) && setting.widens(own, self)
    }

    pub(crate) fn has(&self, setting: &Setting) -> bool {
        self.settings().any(|own| own == setting)
    }

    fn settings(&self) -> impl Iterator<Item = &Setting> {
        self.entries.iter().map(|entry| &entry.setting)
    }

    /// Whether the default sandbox may protect `inner`. Granting it would lift that.
    fn is_guarded(&self, inner: &InnerPath<'_>) -> bool {
        let find = || {
            let mut paths = self.sources.guarded.as_ref()?()?;
            paths.extend(special_links(&self.sources.project)?);
            Some(paths)
        };
        inner.has_special_name()
            || self
                .guarded
                .get_or_init(find)
                .as_ref()
                .is_none_or(|paths| paths.iter().any(|outer| inner.is_under(outer)))
    }
}

impl UserSettings for Baseline<'_> {
    fn sets_variable(&self, name: &OsStr) -> bool {
        self.settings().any(|own| own.variable() == Some(name))
    }

    fn is_plain_grant(&self, path: &Path, writes: bool) -> bool {
        let Some(inner) = InnerPath::new(&self.sources.project, path) else { return false };
        let mut all = self.settings().chain(self.later.iter().map(|entry| &entry.setting));
        let undoes = all.any(|setting| match setting {
            Setting::Hide(outer) => inner.is_under(outer),
            Setting::HideGlob(_) => true,
            Setting::Protect(outer) | Setting::Read(outer) | Setting::Cache(outer) => {
                writes && inner.is_under(outer)
            }
            Setting::ReadOnly(on) => writes && *on,
            _ => false,
        });
        !(undoes || writes && self.is_guarded(&inner))
    }
}
