//! Handing a run to the Linux sbx, and taking its result back.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, process};

use sbx_detect::StateDirs;
use sbx_policy::{Error, ErrorKind, Guarantee, Level, Plan, Policy, Rating, Written};
use sbx_wsl::{Distribution, Program, Run};

use super::streams::Streams;
use super::tree::Tree;
use super::{environment, programs};
use crate::context::Notify;
use crate::host::Caller;
use crate::invocation::Invocation;
use crate::stdio::Stream;
use crate::{Outcome, Status, capture, os_error, report, variables};

/// How long WSL may take to start its virtual machine.
pub(super) const BOOT_TIMEOUT: Duration = Duration::from_secs(60);

/// How long the Linux sbx may take to end its command and report.
pub(super) const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A run on the Linux side. Its report lies in sbx's state, which no sandbox can write.
pub(crate) struct LinuxRun {
    report: PathBuf,
    pid_file: PathBuf,
    /// `None` once it has been used.
    stopper: Option<process::Command>,
    captures: bool,
}

impl Drop for LinuxRun {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.report);
        let _ = fs::remove_file(&self.pid_file);
    }
}

/// The caller's own `WSLENV` is left out, or its variables would cross too. Without `WSL_UTF8`,
/// the messages of `wsl.exe` are UTF-16.
fn wsl_exe(path: &Path, caller: &Caller) -> process::Command {
    let mut process = process::Command::new(path);
    process.env_clear().envs(variables::of_windows(caller)).env("WSL_UTF8", "1");
    process
}

fn run_with_timeout(process: process::Command, limit: Duration) -> Result<Status, Error> {
    let began = Instant::now();
    Tree::best_effort(process)?.wait(|| (began.elapsed() > limit).then_some(Status::TimedOut))
}

fn probe(wsl: &Path, caller: &Caller) -> Result<Distribution, Error> {
    let mut process = wsl_exe(wsl, caller);
    process.args(Distribution::PROBE);
    let wanted = [Stream::Null, Stream::Capture, Stream::Capture];
    let streams = Streams::connect(&mut process, &wanted, capture::DEFAULT_LIMIT)?;
    run_with_timeout(process, BOOT_TIMEOUT).map_err(|error| {
        Error::new(ErrorKind::EngineUnavailable, error.message(), "repair WSL with `wsl --update`")
    })?;
    let output = streams.finish();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    Distribution::from_probe(&stdout, &stderr)
}

pub(crate) fn prepare(
    wsl: &Path,
    command: &Invocation,
    wanted: &[Stream; 3],
    plan: &Plan,
    caller: &Caller,
) -> Result<(process::Command, LinuxRun), Error> {
    let distribution = probe(wsl, caller)?;
    let state = StateDirs::new(&caller.env, &caller.user);
    fs::create_dir_all(&state.runtime)
        .map_err(|cause| os_error(&format!("create {:?}", state.runtime), cause))?;
    let report = state.runtime.join(format!("wsl-{:016x}.json", RandomState::new().hash_one(0)));
    let pid_file = report.with_extension("pid");
    let exists = |path: &Path| {
        [&caller.cwd, plan.project()].iter().any(|base| base.join(path).symlink_metadata().is_ok())
    };
    let mut run = Run::new(plan.project(), program(command, &distribution)?, &report, &pid_file);
    run.current_dir = &caller.cwd;
    run.variables = environment::for_wsl(plan, caller, &command.env).into_iter().collect();
    run.captures = matches!(wanted, [_, Stream::Capture, Stream::Capture]);
    run.exists = &exists;
    let invocation = run.render(&guard_state(plan, caller, &state)?, &distribution)?;
    let mut process = wsl_exe(wsl, caller);
    process.args(invocation.args).envs(invocation.variables);
    let mut stopper = wsl_exe(wsl, caller);
    stopper.args(invocation.stop_args);
    stopper.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let captures = run.captures;
    Ok((process, LinuxRun { report, pid_file, stopper: Some(stopper), captures }))
}

/// The Linux sbx does not know this side's state or home. Their real paths are compared, since
/// Windows has many spellings for one.
fn guard_state(plan: &Plan, caller: &Caller, state: &StateDirs) -> Result<Policy, Error> {
    let holds = |grant: &Path, inner: &Path| {
        let real = [&caller.cwd, plan.project()]
            .iter()
            .find_map(|base| base.join(grant).canonicalize().ok());
        real.zip(inner.canonicalize().ok()).is_some_and(|(outer, inner)| inner.starts_with(outer))
    };
    let grants = plan.policy().written().filter_map(|setting| match setting {
        Written::Grant(flag, path) => Some((path, flag == "--write")),
        Written::Bind(path, _) => Some((path, false)),
        Written::WritableBind(path, _) => Some((path, true)),
        _ => None,
    });
    let mut builder = plan.policy().to_builder();
    for (grant, is_writable) in grants.chain([(plan.project(), true)]) {
        if is_writable && state.all().chain([&*caller.user.home]).any(|dir| holds(grant, dir)) {
            let message =
                format!("{grant:?} would let the command write your home directory or sbx's state");
            return Err(Error::new(
                ErrorKind::Forbidden,
                message,
                "use only the folder that the command needs",
            ));
        }
        builder = state
            .all()
            .filter(|dir| holds(grant, dir))
            .fold(builder, |builder, dir| builder.hide(dir));
    }
    builder.build()
}

fn program(command: &Invocation, distribution: &Distribution) -> Result<Program, Error> {
    let name =
        if programs::is_shell(command) { "bash".into() } else { command.programs[0].clone() };
    let argv = [name].into_iter().chain(command.args.iter().cloned());
    Ok(match (&command.dir, &command.args[..]) {
        (Some(dir), _) => {
            let is_linux_path = dir.has_root() && !dir.is_absolute();
            let dir = if is_linux_path {
                dir.to_string_lossy().replace('\\', "/")
            } else {
                distribution.path(dir)?
            };
            let change_dir = ["sh", "-c", r#"cd "$0" && exec "$@""#, &dir].map(OsString::from);
            Program::Argv(change_dir.into_iter().chain(argv).collect())
        }
        (None, []) if programs::is_shell(command) => Program::Shell,
        (None, [flag, script]) if programs::is_shell(command) && flag == "-c" => {
            Program::Script(script.clone())
        }
        _ => Program::Argv(argv.collect()),
    })
}

impl LinuxRun {
    /// Sends the Linux sbx SIGTERM, once, if it has started.
    pub(super) fn stop(&mut self) {
        let has_started = self.pid_file.metadata().is_ok_and(|file| file.len() > 0);
        if let Some(stopper) = self.stopper.take_if(|_| has_started) {
            let _ = run_with_timeout(stopper, STOP_TIMEOUT);
        }
    }

    /// The Linux side's result. `outer` is how `wsl.exe` itself ended.
    pub(super) fn conclude(self, outer: Outcome, notify: &Notify) -> Result<Outcome, Error> {
        let Ok(document) = fs::read_to_string(&self.report) else { return unreported(outer) };
        let mut inner = report::from_json(&document)?;
        let mut ratings: Vec<_> =
            inner.enforcement.iter().map(|(name, rating)| (name, rating.clone())).collect();
        // The plan has every gap that only this side knows of, such as a path not passed on.
        ratings.extend(outer.enforcement.iter().filter_map(|(name, rating)| {
            let is_own = matches!(name, Guarantee::ProtectedPaths | Guarantee::Cleanup);
            (is_own && rating.level() < Level::Enforced).then(|| (name, rating.clone()))
        }));
        inner.enforcement = ratings.into_iter().collect();
        if self.captures {
            // Otherwise the Linux sbx has said them on the caller's standard error.
            inner.warnings.iter().for_each(|warning| notify(warning));
        } else {
            (inner.stdout, inner.stderr, inner.truncated) =
                (outer.stdout, outer.stderr, outer.truncated);
        }
        inner.warnings.splice(..0, outer.warnings);
        Ok(Outcome { engine: outer.engine, duration: outer.duration, ..inner })
    }
}

fn unreported(outer: Outcome) -> Result<Outcome, Error> {
    if let Status::Exited(code) = outer.status {
        let said = [outer.stderr.trim_ascii(), outer.stdout.trim_ascii()]
            .map(String::from_utf8_lossy)
            .join(" ");
        return Err(Error::new(
            ErrorKind::Setup,
            format!("wsl.exe ended with {code} and no result from the Linux sbx {said}").trim_end(),
            "use the same version of sbx on both sides, and run `wsl sbx doctor`",
        ));
    }
    let unknown = Rating::delegated("left to the Linux sbx, which was ended before it reported");
    let enforcement = outer.enforcement.iter().map(|(name, _)| (name, unknown.clone())).collect();
    Ok(Outcome { enforcement, usage: None, ..outer })
}
