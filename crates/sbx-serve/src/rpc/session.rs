//! One sandbox, from its opening to its close. Its instance stops for what needs the files at rest,
//! and starts again with the next command.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, Weak};

use sbx_config::Setting;
use sbx_exec::policy::egress::AllowRule;
use sbx_exec::policy::{EngineChoice, Plan};
use sbx_exec::{Instance, Outcome};
use sbx_project::instances::Entry;
use sbx_project::{Context, Options, Prepared, Project, TemporaryProject};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::{Call, Stoppable};
use super::client::{Client, Notices, SandboxId};
use super::fault::Fault;
use super::options::Source;
use super::outcome::{Denial, Rating, RunResult, ratings};
use super::process::{Process, ProcessId};
use super::program;
use crate::lock::lock;

/// How many denials and warnings of file operations wait for the next result.
const MAX_CARRIED: usize = 100;

/// A sandbox that is open.
#[derive(Serialize, JsonSchema)]
pub(super) struct SandboxInfo {
    engine: String,
    /// The project's path on the host.
    project: String,
    /// Where it is inside. It is not known of a named instance.
    workdir: Option<String>,
    /// How well each guarantee is kept. Of a named instance, only results tell.
    enforcement: std::collections::BTreeMap<String, Rating>,
}

pub(super) struct Session {
    id: SandboxId,
    client: Arc<Client>,
    pub(super) context: Context,
    /// What its project is opened with.
    options: Options,
    named: Option<Entry>,
    state: Mutex<State>,
    has_started: AtomicBool,
    /// Whether its instance is meant to be running.
    is_up: Arc<AtomicBool>,
    pub(super) processes: Mutex<HashMap<ProcessId, Arc<Process>>>,
    carried: Mutex<(Vec<Denial>, Vec<String>)>,
}

#[derive(Default)]
struct State {
    /// The receiver hears when the last holder has let go.
    live: Option<(Arc<Live>, Receiver<Infallible>)>,
    temporary: Option<TemporaryProject>,
    is_closed: bool,
}

/// A running instance. Fields drop in order.
pub(super) struct Live {
    pub(super) instance: Instance,
    pub(super) is_container: bool,
    /// What ends each of its commands. `None` once they have been.
    commands: Mutex<Option<Vec<Weak<dyn Stoppable>>>>,
    _in_use: Option<Prepared>,
    _holder: Sender<Infallible>,
}

impl Session {
    pub(super) fn new(id: SandboxId, client: &Arc<Client>, source: Source) -> Result<Self, Fault> {
        let context = Context::current(Notices(client.clone(), Some(id)))?;
        let (mut named, mut temporary) = (None, None);
        let options = match source {
            Source::Project(options) => options,
            Source::Temporary(options) => {
                let is_shared = options.flags.contains(&Setting::MapUsers(true));
                let project = temporary.insert(TemporaryProject::new(&context, is_shared)?);
                Options { dir: Some(project.path().into()), ..options }
            }
            Source::Instance(name) => {
                let name = name.parse().map_err(|hint| {
                    Fault::invalid(format_args!("{name:.80?} is not a name for an instance"), hint)
                })?;
                let record = named.insert(Entry::new(&context, name)).attach()?.1;
                let flags = Vec::from_iter(record.changes.map(Setting::Changes));
                Options { dir: Some(record.project.into()), flags, ..Options::default() }
            }
        };
        Ok(Self {
            id,
            client: client.clone(),
            context,
            options,
            named,
            state: State { temporary, ..State::default() }.into(),
            has_started: false.into(),
            is_up: Arc::default(),
            processes: Mutex::default(),
            carried: Mutex::default(),
        })
    }

    pub(super) fn start(&self) -> Result<SandboxInfo, Fault> {
        let info = self.bring_up(&mut lock(&self.state))?.1;
        self.has_started.store(true, Ordering::Relaxed);
        Ok(info)
    }

    pub(super) fn has_started(&self) -> bool {
        self.has_started.load(Ordering::Relaxed)
    }

    /// The instance, for the commands of `call`.
    pub(super) fn live(&self, call: &Arc<Call>) -> Result<Arc<Live>, Fault> {
        let mut state = lock(&self.state);
        let live = match &state.live {
            Some((live, _)) => live.clone(),
            None => self.bring_up(&mut state)?.0,
        };
        live.enlist(call);
        Ok(live)
    }

    fn bring_up(&self, state: &mut State) -> Result<(Arc<Live>, SandboxInfo), Fault> {
        if state.is_closed {
            return Err(Fault::closed());
        }
        self.is_up.store(true, Ordering::SeqCst);
        let (instance, prepared, info) = match &self.named {
            Some(entry) => {
                let (instance, record) = entry.attach()?;
                let (engine, project, enforcement) =
                    (record.engine, record.project, <_>::default());
                (instance, None, SandboxInfo { engine, project, workdir: None, enforcement })
            }
            None => {
                let prepared = self.project()?.prepare_one_command()?;
                let instance = prepared.sandbox().clone().on_ask(self.asker()).start()?;
                let info = instance.plan().map(SandboxInfo::of).ok_or_else(Fault::closed)?;
                (instance, Some(prepared), info)
            }
        };
        let is_container =
            matches!(info.engine.parse(), Ok(EngineChoice::Named(it)) if it.capabilities().oci);
        let ((holder, released), commands) = (mpsc::channel(), Some(Vec::new()).into());
        let live =
            Arc::new(Live { instance, is_container, commands, _in_use: prepared, _holder: holder });
        state.live = Some((live.clone(), released));
        Ok((live, info))
    }

    fn asker(&self) -> impl Fn(&AllowRule) -> bool + use<> {
        let (id, client, is_up) = (self.id, self.client.clone(), self.is_up.clone());
        move |rule| client.ask(id, rule.to_string(), || is_up.load(Ordering::SeqCst))
    }

    pub(super) fn project(&self) -> Result<Project, Fault> {
        Ok(Project::open(self.context.clone(), &self.options)?)
    }

    pub(super) fn workspace(&self) -> Result<&str, Fault> {
        self.options.workspace.as_deref().ok_or_else(|| {
            let hint = "create a workspace, and open the sandbox with the option workspace";
            Fault::invalid("only a workspace has snapshots", hint)
        })
    }

    /// Ends every process, and does `work` before another can start. A named instance goes on.
    pub(super) fn at_rest<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut state = lock(&self.state);
        if self.named.is_none() {
            self.stop(&mut state);
        }
        if state.is_closed { Err(Fault::closed()) } else { work() }
    }

    pub(super) fn close(&self) {
        let mut state = lock(&self.state);
        self.stop(&mut state);
        state.is_closed = true;
        let removed = state.temporary.take().map(|project| project.path().to_owned());
        if let Some(path) = removed.filter(|path| path.exists())
            && (program::run("serve", &["--sweep"]).is_err() || path.exists())
        {
            self.context.notice(&format!("cannot remove the temporary project {path:?}"));
        }
    }

    fn stop(&self, state: &mut State) {
        let Some((live, released)) = state.live.take() else { return };
        self.is_up.store(false, Ordering::SeqCst);
        self.client.withdraw_questions(self.id);
        live.end_commands();
        if self.named.is_none() {
            let _ = live.instance.stop();
        }
        drop(live);
        let _ = released.recv();
    }

    /// Keeps what a file operation has heard of: each denial and warning is only told once.
    pub(super) fn carry(&self, outcome: &Outcome) {
        let (denials, warnings) = &mut *lock(&self.carried);
        denials.extend(outcome.denials().iter().filter(|it| !it.is_inferred()).map(Denial::from));
        warnings.extend_from_slice(outcome.warnings());
        denials.truncate(MAX_CARRIED);
        warnings.truncate(MAX_CARRIED);
    }

    pub(super) fn result(&self, outcome: &Outcome) -> RunResult {
        let (denials, warnings) = std::mem::take(&mut *lock(&self.carried));
        RunResult::new(outcome, denials, warnings)
    }
}

impl Live {
    /// Stops `command` with the sandbox, which a named instance would not do by itself.
    pub(super) fn enlist(&self, command: &Arc<impl Stoppable + 'static>) {
        match &mut *lock(&self.commands) {
            Some(commands) => {
                commands.retain(|it| it.strong_count() > 0);
                commands.push(Arc::<_>::downgrade(command) as Weak<dyn Stoppable>);
            }
            None => command.stop(),
        }
    }

    fn end_commands(&self) {
        let commands = lock(&self.commands).take().unwrap_or_default();
        commands.iter().filter_map(Weak::upgrade).for_each(|command| command.stop());
    }
}

impl SandboxInfo {
    fn of(plan: &Plan) -> Self {
        Self {
            engine: plan.engine().to_string(),
            project: plan.project().to_string_lossy().into(),
            workdir: Some(plan.workdir().to_string_lossy().into()),
            enforcement: ratings(&plan.command_enforcement(false, true)),
        }
    }
}
