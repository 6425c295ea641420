//! A pipeline's steps and their order.

use std::collections::{BTreeMap, BTreeSet};

use crate::layer::Entry;
use crate::node::{Context, Field, unknown};
use crate::place::Place;
use crate::reference::Reference;
use crate::{Error, Result, Setting, Variable, invalid};

/// One step of a pipeline. [`Config::select_step`](crate::Config::select_step) gives its sandbox.
#[derive(Debug, Clone)]
pub struct Step {
    name: String,
    needs: Vec<Reference>,
    pub(crate) action: Action,
    pub(crate) sandbox: Option<Reference>,
    pub(crate) entries: Vec<Entry>,
}

/// What to do for a step.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Run this shell script.
    Run(String),
    /// Report it as skipped, for this reason.
    Skip(String),
    /// Report it as failed, with this error.
    Refuse(Error),
}

impl Step {
    pub(crate) fn new(named: &Field<'_>, context: &Context<'_>) -> Result<Self> {
        if named.key.is_empty() || named.key.contains(char::is_control) {
            let hint = "give it a name of visible characters";
            return context.at(named, Err(invalid("this cannot name a step", hint)));
        }
        let setting = Setting::Env(Variable::set("CI", "true"));
        Ok(Self {
            name: named.key.to_string(),
            needs: Vec::new(),
            action: Action::Skip(String::new()),
            sandbox: None,
            entries: vec![Entry { setting, place: Place::Default("a pipeline step") }],
        })
    }

    pub(crate) fn read_needs(&mut self, field: &Field<'_>, context: &Context<'_>) -> Result<()> {
        for item in field.value.items() {
            // Visor writes `a|b` for either; coming after both satisfies that.
            for name in context.at(field, item.text())?.split('|') {
                let place = context.place(item.line);
                self.needs.push(Reference { name: name.trim().to_owned(), place });
            }
        }
        self.needs.sort_by(|a, b| a.name.cmp(&b.name));
        self.needs.dedup_by(|a, b| a.name == b.name);
        Ok(())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What to do for it.
    pub fn action(&self) -> &Action {
        &self.action
    }

    /// The steps that must end first, each once.
    pub fn needs(&self) -> impl Iterator<Item = &str> {
        self.needs.iter().map(|need| need.name.as_str())
    }
}

pub(crate) fn script(field: &Field<'_>, context: &Context<'_>) -> Result<String> {
    let script = context.at(field, field.value.text())?;
    if script.trim().is_empty() || script.contains('\0') {
        let error = invalid("the command is empty or holds a NUL byte", "write a shell command");
        return context.at(field, Err(error));
    }
    Ok(script.to_owned())
}

/// Puts each step after those that it needs, and otherwise keeps the file's order.
pub(crate) fn in_order(steps: Vec<Step>) -> Result<Vec<Step>> {
    let index: BTreeMap<_, _> = steps.iter().map(Step::name).zip(0..).collect();
    let mut dependants = vec![Vec::new(); steps.len()];
    for (at, step) in steps.iter().enumerate() {
        for need in &step.needs {
            let needed: usize = *index.get(need.name.as_str()).ok_or_else(|| {
                need.unknown("step", &steps.iter().map(Step::name).collect::<Vec<_>>())
            })?;
            dependants[needed].push(at);
        }
    }
    let mut waiting: Vec<_> = steps.iter().map(|step| step.needs.len()).collect();
    let mut ready: BTreeSet<_> = (0..steps.len()).filter(|&at| waiting[at] == 0).collect();
    let mut order = Vec::with_capacity(steps.len());
    while let Some(at) = ready.pop_first() {
        order.push(at);
        for &dependant in &dependants[at] {
            waiting[dependant] -= 1;
            if waiting[dependant] == 0 {
                ready.insert(dependant);
            }
        }
    }
    // A step that still waits needs another that does, so following them ends in a cycle.
    let (mut trail, mut seen) = (Vec::new(), BTreeMap::new());
    let mut next = waiting.iter().position(|&count| count > 0);
    while let Some(at) = next {
        let start = *seen.entry(at).or_insert(trail.len());
        trail.push(steps[at].name());
        let need = steps[at].needs.iter().find(|need| waiting[index[need.name.as_str()]] > 0);
        if let Some(need) = need.filter(|_| start + 1 < trail.len()) {
            let message = format!("steps need each other: {}", trail[start..].join(" -> "));
            return Err(need.place.error(&message, "remove one of these dependencies"));
        }
        next = need.map(|need| index[need.name.as_str()]);
    }
    let mut steps: Vec<_> = steps.into_iter().map(Some).collect();
    Ok(order.into_iter().filter_map(|at| steps[at].take()).collect())
}

/// The steps in `names` and all that they need. `steps` is in order, and so is the result.
pub(crate) fn with_needs<'s>(steps: &'s [Step], names: &[&str]) -> Result<Vec<&'s Step>> {
    let all: Vec<_> = steps.iter().map(Step::name).collect();
    if let Some(name) = names.iter().find(|name| !all.contains(name)) {
        return Err(unknown("step", name, &all));
    }
    let mut wanted: BTreeSet<&str> = names.iter().copied().collect();
    let mut chosen = Vec::new();
    for step in steps.iter().rev() {
        if names.is_empty() || wanted.contains(step.name()) {
            wanted.extend(step.needs());
            chosen.push(step);
        }
    }
    chosen.reverse();
    Ok(chosen)
}
