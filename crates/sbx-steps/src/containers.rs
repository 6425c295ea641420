//! One container for all the steps of a docker or podman sandbox.

use sbx_config::Selection;
use sbx_exec::{Command, Error};
use sbx_project::Project;

/// The containers that have been started. They end when this is dropped.
#[derive(Default)]
pub(crate) struct Containers {
    #[cfg(unix)]
    started: std::sync::Mutex<std::collections::BTreeMap<shared::Key, shared::Slot>>,
}

impl Containers {
    /// The command that runs `script` in the container of `selection`, if it is to have one.
    #[cfg(unix)]
    pub(crate) fn command(
        &self,
        project: &Project,
        selection: &Selection<'_>,
        script: &str,
    ) -> Result<Option<Command>, Error> {
        let policy = selection.preview()?;
        if !policy.names_container() {
            return Ok(None);
        }
        let key = (selection.name().map(str::to_owned), policy.is_read_only());
        let mut started = self.started.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let slot = started.entry(key).or_default().clone();
        drop(started);
        let container = slot.get_or_init(|| shared::Container::start(project, selection));
        container.as_ref().map_err(Error::clone)?.command(project, selection, script).map(Some)
    }

    #[cfg(not(unix))]
    pub(crate) fn command(
        &self,
        _: &Project,
        _: &Selection<'_>,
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
    use sbx_project::{Prepared, Purpose};

    use super::{Command, Error, Project, Selection};

    /// A sandbox's name, and whether the project is read-only. A container's mounts are fixed, so
    /// the steps that may not write share another one.
    pub(super) type Key = (Option<String>, bool);
    pub(super) type Slot = Arc<OnceLock<Result<Container, Error>>>;

    pub(super) struct Container {
        instance: Instance,
        prepared: Prepared,
    }

    impl Container {
        /// It has no step's variables or timeout, so that none reaches another step.
        pub(super) fn start(project: &Project, selection: &Selection<'_>) -> Result<Self, Error> {
            let bare = selection.without_command_settings();
            let prepared = project.prepare_selection(&bare, Purpose::Run)?;
            Ok(Self { instance: prepared.sandbox().start()?, prepared })
        }

        pub(super) fn command(
            &self,
            project: &Project,
            selection: &Selection<'_>,
            script: &str,
        ) -> Result<Command, Error> {
            let own = project.prepare_selection(selection, Purpose::Run)?;
            let (own, mut command) = (own.sandbox(), self.instance.script(script));
            if let Some(plan) = self.instance.plan() {
                let present = self.prepared.sandbox().variables(plan);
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
                let sandbox = self.prepared.sandbox().policy().name();
                tracing::info!(name: "sbx.stopped", sandbox);
            }
        }
    }
}
