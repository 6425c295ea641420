//! One container for all the steps of a docker or podman sandbox.

use sbx_config::Selection;
use sbx_exec::{Command, Error};

use crate::context::Context;
use crate::storage::Stored;

/// The containers that have been started. They end when this is dropped.
#[derive(Default)]
pub(super) struct Containers {
    #[cfg(unix)]
    started: std::sync::Mutex<std::collections::BTreeMap<shared::Key, shared::Slot>>,
}

impl Containers {
    /// The command that runs `script` in the container of `selection`, if it is to have one.
    #[cfg(unix)]
    pub(super) fn command(
        &self,
        context: &Context,
        selection: &Selection<'_>,
        stored: impl FnOnce() -> Result<Stored, Error>,
        script: &str,
    ) -> Result<Option<Command>, Error> {
        let policy = selection.builder()?.build()?;
        if !policy.names_container() {
            return Ok(None);
        }
        let key = (selection.name().map(str::to_owned), policy.is_read_only());
        let mut started = self.started.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let slot = started.entry(key).or_default().clone();
        drop(started);
        let container =
            slot.get_or_init(|| shared::Container::start(context, selection, stored()?));
        container.as_ref().map_err(Error::clone)?.command(context, selection, script).map(Some)
    }

    #[cfg(not(unix))]
    pub(super) fn command(
        &self,
        _: &Context,
        _: &Selection<'_>,
        _: impl FnOnce() -> Result<Stored, Error>,
        _: &str,
    ) -> Result<Option<Command>, Error> {
        Ok(None)
    }
}

#[cfg(unix)]
impl Drop for Containers {
    fn drop(&mut self) {
        let started = self.started.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        if !started.is_empty() {
            tracing::info_span!("sbx.stop").in_scope(|| started.clear());
        }
    }
}

#[cfg(unix)]
mod shared {
    use std::sync::{Arc, OnceLock};

    use sbx_exec::Instance;

    use super::{Command, Context, Error, Selection, Stored};
    use crate::assemble::{self, Assembled, Purpose};

    /// A sandbox's name, and whether the project is read-only. A container's mounts are fixed, so
    /// the steps that may not write share another one.
    pub(super) type Key = (Option<String>, bool);
    pub(super) type Slot = Arc<OnceLock<Result<Container, Error>>>;

    pub(super) struct Container {
        instance: Instance,
        assembled: Assembled,
    }

    impl Container {
        /// It has no step's variables or timeout, so that none reaches another step.
        pub(super) fn start(
            context: &Context,
            selection: &Selection<'_>,
            stored: Stored,
        ) -> Result<Self, Error> {
            let bare = selection.without_command_settings();
            let assembled = assemble::from_selection(context, &bare, stored, Purpose::Run, |b| b)?;
            Ok(Self { instance: assembled.sandbox.start()?, assembled })
        }

        pub(super) fn command(
            &self,
            context: &Context,
            selection: &Selection<'_>,
            script: &str,
        ) -> Result<Command, Error> {
            let stored = Stored::default();
            let own = assemble::from_selection(context, selection, stored, Purpose::Run, |b| b)?;
            let (own, mut command) = (&own.sandbox, self.instance.script(script));
            if let Some(plan) = self.instance.plan() {
                let present = self.assembled.sandbox.variables(plan);
                for (name, value) in own.variables(&own.plan(plan.engine())?) {
                    let is_named = own.policy().env().any(|(named, ..)| named == name);
                    if is_named || !present.contains_key(&name) {
                        command.env(name, value);
                    }
                }
            }
            if let Some(timeout) = own.policy().limits().timeout {
                command.timeout(timeout);
            }
            Ok(command)
        }
    }

    impl Drop for Container {
        fn drop(&mut self) {
            if self.instance.stop().is_ok() {
                let sandbox = self.assembled.sandbox.policy().name();
                tracing::info!(name: "sbx.stopped", sandbox);
            }
        }
    }
}
