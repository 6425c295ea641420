//! A sandbox that is up: making jobs for it, and outcomes of their exits.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use sbx_launch::job::{Ending, Exit, Job};
use sbx_launch::setup::{GuardKind, Lent};
use sbx_launch::unix::Link;
use sbx_policy::egress::AllowRule;
use sbx_policy::{Error, ErrorKind, Plan};
use sbx_proxy::Proxy;

use super::disk::DiskLimit;
use super::holder::Holder;
use super::kept::KeptCaches;
use super::limits::Limits;
use super::lost;
use super::network_watch::NetworkWatch;
use crate::context::{Context, Notify};
use crate::engines::{CommandId, Wrapper};
use crate::host::Caller;
use crate::https::Https;
use crate::lock::lock;
use crate::variables::Variables;
use crate::{Denial, Outcome, Status, Usage, denials, left_out, symptoms};

/// Fields drop in order: the processes go first, then what they were using.
pub(super) struct Live {
    disk: Option<Arc<DiskLimit>>,
    pub(super) link: Link,
    pub(super) plan: Plan,
    pub(super) holder: Option<Holder>,
    pub(super) wrapper: Box<dyn Wrapper>,
    pub(super) network_watch: NetworkWatch,
    kept: KeptCaches,
    lent: Vec<(Lent, OwnedFd)>,
    variables: Variables,
    https: Option<Arc<Https>>,
    caller: Arc<Caller>,
    notify: Notify,
    unreported: Mutex<Unreported>,
    limits: Limits,
}

/// What bringing a sandbox up has made.
pub(super) struct Parts {
    pub(super) link: Link,
    pub(super) plan: Plan,
    pub(super) holder: Option<Holder>,
    pub(super) kept: KeptCaches,
    pub(super) lent: Vec<(Lent, OwnedFd)>,
    pub(super) variables: Variables,
    pub(super) wrapper: Box<dyn Wrapper>,
    pub(super) proxy: Option<Proxy>,
    pub(super) limits: Limits,
    pub(super) disk: Option<Arc<DiskLimit>>,
}

/// How often a limit has ended commands.
#[derive(Clone, Copy, Default)]
pub(super) struct Kills {
    memory: u64,
    disk: u64,
}

/// What has happened that an outcome has yet to tell.
#[derive(Default)]
struct Unreported {
    proxy: Option<Proxy>,
    /// All that there have been, each once.
    warnings: Vec<String>,
    /// How many of them were known at the start, and how many an outcome has had.
    at_start: usize,
    reported: usize,
}

impl Unreported {
    /// Gives whether it is new.
    fn add(&mut self, warning: &str) -> bool {
        let is_new = !self.warnings.iter().any(|known| known == warning);
        self.warnings.extend(is_new.then(|| warning.to_owned()));
        is_new
    }

    fn take_warnings(&mut self) -> Vec<String> {
        let from = std::mem::replace(&mut self.reported, self.warnings.len());
        self.warnings[from..].to_vec()
    }
}

/// How a command ended, as its supervisor saw it.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Ended {
    pub(super) exit: Exit,
    /// The end of its standard error, if that was seen.
    pub(super) stderr: Vec<u8>,
    /// Whether the command had a timeout of its own.
    pub(super) had_timeout: bool,
}

/// What the supervisor of a command, who may be another process, must know of its sandbox.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct SandboxInfo {
    pub(super) name: String,
    pub(super) max_output: Option<u64>,
    pub(super) has_image: bool,
}

impl SandboxInfo {
    pub(super) fn of(plan: &Plan) -> Self {
        Self {
            name: plan.policy().name().into(),
            max_output: plan.policy().limits().max_output,
            has_image: plan.root().is_some() || plan.engine().capabilities().oci,
        }
    }
}

impl Live {
    pub(super) fn new(context: &Context, parts: Parts) -> Self {
        let Parts { link, plan, holder, kept, mut lent, variables, wrapper, proxy, limits, disk } =
            parts;
        let unreported = Mutex::new(Unreported { proxy, ..Unreported::default() });
        let (notify, caller, network_watch) =
            (context.notify.clone(), context.caller.clone(), NetworkWatch::new(&plan, &mut lent));
        Self {
            disk,
            link,
            plan,
            holder,
            wrapper,
            network_watch,
            kept,
            lent,
            variables,
            https: context.https.clone(),
            caller,
            notify,
            unreported,
            limits,
        }
    }

    fn unreported(&self) -> MutexGuard<'_, Unreported> {
        lock(&self.unreported)
    }

    pub(super) fn warn(&self, warning: String) {
        if self.unreported().add(&warning) {
            (self.notify)(&warning);
        }
    }

    /// Tells what was known before any command ran.
    pub(super) fn announce(&self, notices: impl Iterator<Item = String>) {
        notices.for_each(|notice| self.warn(notice));
        let mut unreported = self.unreported();
        unreported.at_start = unreported.warnings.len();
    }

    /// Every warning since the start, up to this moment.
    pub(super) fn warnings(&self) -> Vec<String> {
        self.check_watched();
        let unreported = self.unreported();
        unreported.warnings[unreported.at_start..].to_vec()
    }

    pub(super) fn check_watched(&self) {
        if let Some(holder) = &self.holder {
            // The same file may be held again, so these are told each time.
            for notice in holder.take_notices() {
                (self.notify)(&notice);
                self.unreported().warnings.push(notice);
            }
        }
        // Under `--cow` the command cannot have put it there, and `apply` guards it.
        let is_held = |path: &Path| {
            self.plan.policy().cow_layer().is_some() && path.starts_with(self.plan.project())
        };
        let watched = self.plan.watched().iter();
        let checked = self.plan.held().iter().filter(|held| held.is_checked);
        let checked: HashSet<_> = checked.map(|held| held.path.as_os_str()).collect();
        let unchecked = watched.filter(|path| !checked.contains(path.as_os_str()));
        for path in unchecked.filter(|path| !is_held(path) && path.symlink_metadata().is_ok()) {
            self.warn(format!("{path:?} appeared during the run and was not guarded; read it before you use this project on the host"));
        }
    }

    /// Keeps the caches and names what is lost, if init has seen the last process go.
    pub(super) fn save_caches_and_report_losses(&self) {
        let Some(left) = self.link.left() else { return };
        self.kept.save(&self.plan, &self.lent).into_iter().for_each(|failure| self.warn(failure));
        lost::warning(&self.plan, left).into_iter().for_each(|warning| self.warn(warning));
    }

    /// Says which servers nobody outside can reach.
    pub(super) fn hint_at_ports(&self) {
        self.network_watch.unpublished(&self.plan).into_iter().for_each(|hint| self.warn(hint));
    }

    pub(super) fn note_restored(&self, places: &[usize]) {
        for guard in self.link.guards(places).filter(|guard| guard.kind != GuardKind::SealedDevice)
        {
            self.warn(format!("{:?} was replaced on the host during the run; it was unguarded for a moment, and its guard is back", guard.guest));
        }
    }

    /// Fills in what the sandbox decides. `job` has only what the command itself asked for.
    pub(super) fn complete(
        &self,
        mut job: Job,
        id: CommandId,
        terminal: Option<&Path>,
    ) -> Result<Job, Error> {
        let mut variables = self.variables.clone();
        for &(name, value) in self.holder.iter().flat_map(|holder| holder.variables(id)) {
            variables.entry(name.into()).or_insert_with(|| value.into());
        }
        variables.extend(job.env);
        let dir: PathBuf = self.plan.start_dir().join(&job.dir).components().collect();
        job.dir = OsString::from(dir);
        job.env = variables.into_iter().collect();
        self.https.iter().for_each(|https| https.conceal(&mut job.env));
        job.timeout = job.timeout.or(self.plan.policy().limits().timeout);
        self.wrapper.wrap(job, id, terminal)
    }

    /// Gives the hosts that are allowed afterwards. If one change is refused, none is made.
    pub(super) fn change_hosts(
        &self,
        allowed: &[AllowRule],
        withdrawn: &[AllowRule],
    ) -> Result<Vec<AllowRule>, Error> {
        let refuse = |message: String, hint| Err(Error::new(ErrorKind::Invalid, message, hint));
        // The way to an address is laid at the start, and may not lead through the proxy.
        if let Some(rule) = allowed.iter().chain(withdrawn).find(|rule| rule.address().is_some()) {
            return refuse(
                format!("{rule} is an address, and only names can change"),
                "start the instance again",
            );
        }
        let mut unreported = self.unreported();
        let Some(proxy) =
            unreported.proxy.as_mut().filter(|_| self.plan.policy().egress().allows_hosts())
        else {
            return refuse(
                "the instance has no allow-list".into(),
                "start it with --ask or --allow-host",
            );
        };
        proxy.change_rules(|egress| {
            if let Some(rule) = withdrawn.iter().find(|rule| !egress.allowed().contains(rule)) {
                return refuse(
                    format!("the instance has no rule {rule}"),
                    "write the rule as it is listed",
                );
            }
            withdrawn.iter().for_each(|rule| _ = egress.withdraw_host(rule));
            allowed.iter().for_each(|rule| _ = egress.allow_host(rule.clone()));
            Ok(egress.allowed().to_vec())
        })
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        self.limits.memory_kills() > 0
    }

    pub(super) fn kills(&self) -> Kills {
        let disk = self.disk.as_deref().map_or(0, DiskLimit::overruns);
        Kills { memory: self.limits.memory_kills(), disk }
    }

    /// The outcome, without the output and duration, which the supervisor knows.
    pub(super) fn conclude(
        &self,
        ended: &Ended,
        id: CommandId,
        (began, earlier): (SystemTime, Kills),
    ) -> Result<Outcome, Error> {
        let exit = ended.exit;
        let engine_saw_oom = self.wrapper.conclude(exit, id, &ended.stderr)?;
        // In an instance the cgroup's record may be of a command that runs beside this one.
        let may_be_victim =
            id.is_none() || matches!(exit.ending, Ending::Signal(9) | Ending::Code(137));
        let (status, signal) = match exit.ending {
            Ending::Code(code) => (Status::Exited(code), None),
            Ending::Signal(signal) => (Status::Signaled(signal), Some(signal)),
        };
        self.disk.iter().for_each(|disk| disk.measure());
        self.disk.iter().filter_map(|disk| disk.warning()).for_each(|warning| self.warn(warning));
        let status = match status {
            _ if self.disk.as_ref().is_some_and(|it| it.overruns() > earlier.disk) => {
                Status::OutOfDisk
            }
            _ if exit.timed_out => Status::TimedOut,
            Status::Exited(0) => status,
            _ if engine_saw_oom || may_be_victim && self.limits.memory_kills() > earlier.memory => {
                Status::OutOfMemory
            }
            _ => status,
        };
        let mut enforcement = self.plan.command_enforcement(ended.had_timeout, id.is_some());
        let held = self.holder.as_ref().map(|holder| holder.end(id, exit.has_survivors));
        self.holder.iter().for_each(|holder| holder.lower(id, &mut enforcement));
        self.check_watched();
        if id.is_none() {
            self.save_caches_and_report_losses();
        }
        left_out::of_commits(&self.plan, &self.caller, began)
            .into_iter()
            .for_each(|it| self.warn(it));
        let mut denials =
            [self.network_denials(id.is_none()), self.network_watch.denials(&self.plan)].concat();
        if status != Status::Exited(0) && !ended.stderr.is_empty() {
            let (text, plan) = (&denials::text(&ended.stderr), &self.plan);
            let (caller, variables) = (&*self.caller, &self.variables);
            // A Unix socket, which is named by its path, says nothing about the network.
            let has_network_denials = denials.iter().any(|it| !it.target.starts_with('/'));
            let case = symptoms::Case { text, plan, caller, variables, has_network_denials };
            let mut inferred = [denials::infer(plan, text), case.denials()].concat();
            inferred.retain(|it| denials.iter().all(|seen| seen.hint != it.hint));
            denials.extend(inferred);
        }
        let usage = Usage { cpu_time: exit.cpu_time, peak_memory: exit.peak_memory };
        Ok(Outcome {
            status,
            signal,
            duration: Duration::ZERO,
            engine: self.plan.engine(),
            stdout: Vec::new(),
            stderr: Vec::new(),
            truncated: false,
            enforcement,
            denials,
            changes: held.filter(|held| !held.is_empty()),
            warnings: self.unreported().take_warnings(),
            // Of a container engine, init only sees the client.
            usage: (!self.plan.engine().capabilities().oci)
                .then(|| if id.is_none() { self.limits.refine(usage) } else { usage }),
        })
    }

    /// The denials since the last outcome.
    fn network_denials(&self, is_last: bool) -> Vec<Denial> {
        let finishing = self.unreported().proxy.take_if(|_| is_last);
        let summary = finishing
            .map(Proxy::finish)
            .or_else(|| self.unreported().proxy.as_ref().map(Proxy::take_summary));
        let Some(summary) = summary else { return Vec::new() };
        let mut unreported = self.unreported();
        let cut_short = summary
            .is_truncated()
            .then(|| "there were more network denials than are listed".to_owned());
        for warning in summary.failures().iter().map(Error::to_string).chain(cut_short) {
            unreported.add(&warning);
        }
        summary
            .denials()
            .iter()
            .map(|denial| Denial {
                kind: denial.kind().as_str().into(),
                target: denial.target().into(),
                hint: denial.hint().into(),
                inferred: false,
            })
            .collect()
    }
}
