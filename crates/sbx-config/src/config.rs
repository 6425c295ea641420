//! All layers together, and choosing a sandbox from them.

use std::path::PathBuf;

use crate::baseline::{Baseline, Request, lines};
use crate::document::Document;
use crate::layer::{Entry, standing};
use crate::node::unknown;
use crate::reference::Reference;
use crate::{Error, ErrorKind, PROJECT_FILE, Result, Selection, Sources, Step, steps, trust};

/// Everything that was configured. Start with [`Sources`].
#[derive(Debug, Default)]
pub struct Config {
    pub(crate) sources: Sources,
    pub(crate) user: Document,
    /// The project's file, or the one named in its place.
    pub(crate) file: Document,
    /// The stored policy, variables and flags.
    pub(crate) later: Vec<Entry>,
    /// The sandbox that a variable names.
    pub(crate) chosen: Option<Reference>,
    /// The very bytes of the project's file that were parsed, unless they are trusted.
    pub(crate) untrusted: Option<Vec<u8>>,
    pub(crate) named_file: Option<PathBuf>,
}

impl Config {
    /// The sandbox `name` or, given `None`, the default one.
    pub fn select(&self, name: Option<&str>) -> Result<Selection<'_>> {
        self.selection(name, None)
    }

    /// The sandbox for `step`, with its variables, timeout and `read_only`.
    ///
    /// `fallback` takes the place of the default sandbox if the step names none.
    pub fn select_step<'a>(
        &'a self,
        step: &'a Step,
        fallback: Option<&str>,
    ) -> Result<Selection<'a>> {
        self.selection(fallback, Some(step))
    }

    /// The steps in `names` with all that they need, each after its needs. No names means all.
    pub fn steps(&self, names: &[&str]) -> Result<Vec<&Step>> {
        steps::with_needs(&self.file.steps, names)
    }

    /// The project.
    pub fn project(&self) -> &std::path::Path {
        &self.sources.project
    }

    /// The names of the sandboxes, sorted.
    pub fn sandboxes(&self) -> Vec<&str> {
        self.file.sandbox_names(&self.user)
    }

    /// Whether the configuration is a Visor file.
    pub fn is_visor(&self) -> bool {
        self.file.is_visor
    }

    /// Parts of a Visor file that have no effect although they seem to.
    pub fn notices(&self) -> &[String] {
        &self.file.notices
    }

    fn selection<'a>(
        &'a self,
        name: Option<&str>,
        step: Option<&'a Step>,
    ) -> Result<Selection<'a>> {
        let defined = |name: &str| {
            let mut both = [&self.file, &self.user].into_iter();
            both.find_map(|document| Some(document.sandboxes.get_key_value(name)?.0.as_str()))
        };
        let asked = match (name, &self.chosen) {
            (Some(name), _) => {
                Some(defined(name).ok_or_else(|| unknown("sandbox", name, &self.sandboxes()))?)
            }
            (None, Some(chosen)) => {
                let name = defined(&chosen.name);
                Some(name.ok_or_else(|| chosen.unknown("sandbox", &self.sandboxes()))?)
            }
            (None, None) => None,
        };
        let own = step.and_then(|step| step.sandbox.as_ref());
        let default = self.file.default.as_ref().or(self.user.default.as_ref());
        let reference = match name {
            Some(_) => own,
            None => own.or(self.chosen.as_ref()).or(default),
        };
        let name = reference.map(|reference| reference.name.as_str()).or(asked);

        let lineage = self.file.lineage(name);
        let mut entries = self.user.entries(&self.users_among(&lineage));
        entries.extend(self.file.entries(&lineage));
        entries.extend(step.iter().flat_map(|step| &step.entries));
        // Loading compared the file with the user's default sandbox, and this is another.
        if self.untrusted.is_some()
            && let Some(asked) = asked.filter(|name| self.user.sandboxes.contains_key(*name))
        {
            let mut requests = self.baseline(Some(asked)).widened_by(entries.iter().copied());
            requests.extend(own.and_then(|own| self.replacement(own, asked)));
            self.refuse(lines(requests))?;
        }
        entries.extend(&self.later);
        Ok(Selection {
            project: &self.sources.project,
            named_file: self.named_file.as_deref(),
            sandbox: name.and_then(|name| self.file.sandboxes.get(name)),
            name,
            place: reference.map(|reference| &reference.place),
            entries: standing(entries),
        })
    }

    /// The user's sandboxes that `lineage` brings in, bases first. A project can add to a sandbox
    /// of the same name, but never take its place.
    fn users_among<'a>(&'a self, lineage: &[&'a str]) -> Vec<&'a str> {
        let mut names = Vec::new();
        for &name in lineage.iter().filter(|name| self.user.sandboxes.contains_key(**name)) {
            for name in self.user.lineage(Some(name)) {
                names.retain(|&earlier| earlier != name);
                names.push(name);
            }
        }
        names
    }

    /// What the user gets from their sandbox `name` when the project has no file.
    pub(crate) fn baseline<'a>(&'a self, name: Option<&'a str>) -> Baseline<'a> {
        let entries = standing(self.user.entries(&self.user.lineage(name)));
        Baseline::new(entries, &self.later, &self.sources)
    }

    /// Describes `choice` if it leaves out the user's sandbox `theirs`.
    fn replacement(&self, choice: &Reference, theirs: &str) -> Option<Request> {
        let kept = self.users_among(&self.file.lineage(Some(&choice.name))).contains(&theirs);
        let Reference { name, place } = choice;
        (!kept)
            .then(|| (place.clone(), format!("sandbox {name} in place of your sandbox {theirs}")))
    }

    /// False only if there are surely no [`requests`](Self::requests), which spares a file that
    /// tightens the cost of looking for its record.
    pub(crate) fn may_widen(&self) -> bool {
        let baseline = self.baseline(None);
        !self.user.sandboxes.is_empty()
            || self.file.all_entries().any(|entry| baseline.is_widened_by(entry))
    }

    /// Whether the user trusted the project's file as it was read.
    pub(crate) fn is_recorded(&self) -> Result<bool> {
        match (&self.sources.trust_dir, &self.untrusted) {
            (Some(dir), Some(bytes)) => trust::holds(dir, &self.sources.project, bytes),
            _ => Ok(false),
        }
    }

    /// Everything in the project's file that goes beyond the user's own settings.
    pub(crate) fn requests(&self) -> Vec<String> {
        let default = self.user.default_name();
        let baseline = self.baseline(default);
        let mut requests = baseline.widened_by(self.file.all_entries());
        for Reference { name, place } in self.file.references() {
            if self.user.sandboxes.contains_key(name) && Some(name.as_str()) != default {
                let theirs = standing(self.user.entries(&self.user.lineage(Some(name))));
                let wider = lines(baseline.widened_by(theirs.into_iter()));
                if !wider.is_empty() {
                    requests.push((
                        place.clone(),
                        format!("your sandbox {name} ({})", wider.join(", ")),
                    ));
                }
            }
        }
        if let Some(default) = default {
            requests.extend(self.file.choices().filter_map(|own| self.replacement(own, default)));
        }
        lines(requests)
    }

    pub(crate) fn refuse(&self, requests: Vec<String>) -> Result<()> {
        const SHOWN: usize = 40;
        if requests.is_empty() {
            return Ok(());
        }
        let path = self.sources.project.join(PROJECT_FILE);
        let mut message = format!("{path:?} is not trusted as it is now, and asks for more:");
        for request in requests.iter().take(SHOWN) {
            message.push_str("\n  ");
            message.push_str(request);
        }
        if requests.len() > SHOWN {
            message.push_str(&format!("\n  and {} more", requests.len() - SHOWN));
        }
        let hint = "read the file and run `sbx trust`, or leave it out with --no-config";
        Err(Error::new(ErrorKind::Forbidden, message, hint))
    }
}
