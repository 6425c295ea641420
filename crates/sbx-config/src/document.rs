//! What one file says, whichever its format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::layer::Entry;
use crate::node::{Context, Field, MAX_DEPTH};
use crate::place::Place;
use crate::reference::Reference;
use crate::{Result, Step};

#[derive(Debug, Default)]
pub(crate) struct Document {
    /// What applies to every sandbox.
    pub(crate) top: Vec<Entry>,
    pub(crate) default: Option<Reference>,
    pub(crate) sandboxes: BTreeMap<String, Sandbox>,
    /// Each after the steps that it needs.
    pub(crate) steps: Vec<Step>,
    pub(crate) is_visor: bool,
    pub(crate) notices: Vec<String>,
}

#[derive(Debug, Default)]
pub(crate) struct Sandbox {
    pub(crate) extends: Option<Reference>,
    pub(crate) entries: Vec<Entry>,
    pub(crate) visor_path: Option<(PathBuf, Place)>,
    pub(crate) replaces_default_env: bool,
}

/// The name under which `field` defines a sandbox. It ends up in the names of containers.
pub(crate) fn sandbox_name(field: &Field<'_>, context: &Context<'_>) -> Result<String> {
    let name = &field.key;
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        return Ok(name.to_string());
    }
    Err(context.place(field.line).error(
        &format!("{name:?} cannot name a sandbox"),
        "use letters, digits, `.`, `_` and `-`, and start with a letter or digit",
    ))
}

impl Document {
    pub(crate) fn default_name(&self) -> Option<&str> {
        self.default.as_ref().map(|default| default.name.as_str())
    }

    /// `name` and the names that it extends here, the base first.
    pub(crate) fn lineage<'a>(&'a self, name: Option<&'a str>) -> Vec<&'a str> {
        let parent = |name: &&str| Some(self.sandboxes.get(*name)?.extends.as_ref()?.name.as_str());
        let mut names: Vec<_> = std::iter::successors(name, parent).take(MAX_DEPTH + 1).collect();
        names.reverse();
        names
    }

    /// The top-level entries, then those of each sandbox in `names` that is defined here.
    pub(crate) fn entries<'a>(&'a self, names: &[&str]) -> Vec<&'a Entry> {
        let sandboxes = names.iter().filter_map(|name| self.sandboxes.get(*name));
        self.top.iter().chain(sandboxes.flat_map(|sandbox| &sandbox.entries)).collect()
    }

    pub(crate) fn all_entries(&self) -> impl Iterator<Item = &Entry> {
        let in_sandboxes = self.sandboxes.values().flat_map(|sandbox| &sandbox.entries);
        let in_steps = self.steps.iter().flat_map(|step| &step.entries);
        self.top.iter().chain(in_sandboxes).chain(in_steps)
    }

    /// Every use of a sandbox's name.
    pub(crate) fn references(&self) -> impl Iterator<Item = &Reference> {
        let bases = self.sandboxes.values().filter_map(|sandbox| sandbox.extends.as_ref());
        self.choices().chain(bases)
    }

    /// The uses of a sandbox's name that select it without the user's asking.
    pub(crate) fn choices(&self) -> impl Iterator<Item = &Reference> {
        self.default.iter().chain(self.steps.iter().filter_map(|step| step.sandbox.as_ref()))
    }

    pub(crate) fn sandbox_names<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        let mut names: Vec<_> =
            self.sandboxes.keys().chain(other.sandboxes.keys()).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Checks that each name is defined here or in `outer`.
    pub(crate) fn check_references(&self, outer: &Self) -> Result<()> {
        let is_known =
            |name| self.sandboxes.contains_key(name) || outer.sandboxes.contains_key(name);
        match self.references().find(|reference| !is_known(&reference.name)) {
            Some(reference) => Err(reference.unknown("sandbox", &self.sandbox_names(outer))),
            None => Ok(()),
        }
    }

    pub(crate) fn check_cycles(&self) -> Result<()> {
        for (name, sandbox) in &self.sandboxes {
            let Some(extends) = &sandbox.extends else { continue };
            let mut names = self.lineage(Some(name));
            if names.len() <= MAX_DEPTH {
                continue;
            }
            names.reverse();
            let repeat = (1..names.len()).find(|&end| names[..end].contains(&names[end]));
            let message = match repeat {
                Some(end) => format!("`extends` has a cycle: {}", names[..=end].join(" -> ")),
                None => format!("{name:?} extends more than 64 sandboxes in a row"),
            };
            return Err(extends.place.error(&message, "remove one `extends`"));
        }
        Ok(())
    }
}
