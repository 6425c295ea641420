//! From a call to its reply.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rmcp::model::Tool;
use sbx_exec::{Error, Instance, Sandbox};
use sbx_project::Context;
use sbx_project::capabilities::Capabilities;
use sbx_project::snippet::Snippet;
use serde_json::{Map, Value, json};

use super::catalog::{self, Call};
#[cfg(target_os = "linux")]
use super::held::Held;
use super::jobs::Jobs;
use super::reply::{Reply, invalid};
use super::runner::Runner;
use crate::lock::lock;

/// Both give way to a timeout in the policy.
const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) struct Tools {
    sandbox: Sandbox,
    instance: Instance,
    /// How many of the instance's warnings the client has had.
    told: AtomicUsize,
    jobs: Jobs,
    /// A model may ask for several edits of one file at once.
    writing: Mutex<()>,
    usual_timeout: Duration,
    longest_timeout: Duration,
    #[cfg(target_os = "linux")]
    held: Option<Held>,
}

impl Tools {
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub(super) fn new(
        context: &Context,
        sandbox: &Sandbox,
        instance: Instance,
    ) -> Result<Self, Error> {
        let timeout = sandbox.policy().limits().timeout;
        Ok(Self {
            #[cfg(target_os = "linux")]
            held: (instance.plan().filter(|plan| plan.policy().cow_layer().is_some()))
                .map(|plan| Held::new(context, sbx_project::held::guarded(context, plan)?))
                .transpose()?,
            sandbox: sandbox.clone(),
            instance,
            told: AtomicUsize::new(0),
            jobs: Jobs::new(sandbox.policy().limits().max_output),
            writing: Mutex::default(),
            usual_timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            longest_timeout: timeout.unwrap_or(LONGEST_TIMEOUT),
        })
    }

    pub(super) fn list(&self) -> Vec<Tool> {
        let holds_changes = self.sandbox.policy().cow_layer().is_some();
        catalog::tools(self.usual_timeout, self.longest_timeout, holds_changes)
    }

    pub(super) fn call(
        &self,
        name: &str,
        mut arguments: Map<String, Value>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Reply {
        let cwd = arguments.remove("cwd").unwrap_or_default();
        let call = json!([{"name": name, "arguments": arguments}, cwd]);
        let call = serde_json::from_value(call).map_err(|cause| invalid(&cause.to_string()));
        let reply = call.and_then(|(call, cwd): (Call, Option<String>)| {
            let (instance, cwd, timeout) = (&self.instance, cwd.as_deref(), self.usual_timeout);
            self.perform(call, &Runner { instance, cwd, timeout, is_cancelled })
        });
        let mut reply = reply.unwrap_or_else(|error| Reply::of_error(&error));
        self.add_warnings(&mut reply.document);
        reply
    }

    /// Adds those that no answer has had, since not every answer is a command's outcome.
    fn add_warnings(&self, document: &mut Value) {
        let mut listed = document["warnings"].as_array().cloned().unwrap_or_default();
        let all = self.instance.warnings().unwrap_or_default();
        for warning in all.iter().skip(self.told.fetch_max(all.len(), Ordering::Relaxed)) {
            if !listed.iter().any(|known| known == warning) {
                listed.push(warning.as_str().into());
                document["warnings"] = listed.clone().into();
            }
        }
    }

    fn perform(&self, call: Call, runner: &Runner) -> Result<Reply, Error> {
        let run = |mut command, seconds| {
            Runner { timeout: self.timeout(seconds)?, ..*runner }.run(&mut command)
        };
        let _turn =
            matches!(call, Call::WriteFile(_) | Call::EditFile(_)).then(|| lock(&self.writing));
        let may_have_written = match call {
            Call::RunCommand { command, timeout_seconds } => {
                Reply::of(&run(runner.script(command), timeout_seconds)?)
            }
            Call::RunCode { language, code, input, timeout_seconds } => {
                let input = input.map(|input| Value::Object(input).to_string());
                let snippet = Snippet::new(language, &code, input.as_deref())?;
                let outcome = run(snippet.command(|text| runner.script(text))?, timeout_seconds)?;
                let given = snippet.document(&outcome);
                let mut reply = Reply::of_result(&outcome, given.result);
                reply.document["value"] = serde_json::to_value(given.value).unwrap_or_default();
                reply
            }
            Call::WriteFile(call) => call.perform(runner)?,
            Call::EditFile(call) => call.perform(runner)?,
            Call::ReadJob { id, wait_seconds } => {
                let patience = (wait_seconds > 0.0).then(|| self.timeout(Some(wait_seconds)));
                self.jobs.read(runner, id, patience.transpose()?.unwrap_or_default())?
            }
            Call::KillJob { id } => self.jobs.kill(runner, id)?,
            Call::StartJob { command } => return self.jobs.start(runner, &command),
            Call::ReadFile(call) => return call.perform(runner),
            Call::ListFiles(call) => return call.perform(runner),
            Call::SearchFiles(call) => return call.perform(runner),
            Call::Capabilities {} => {
                let found =
                    Capabilities::probe(|text| runner.script(text), self.sandbox.policy(), None);
                return Ok(Reply::success(json!(found?)));
            }
            #[cfg(target_os = "linux")]
            Call::Diff { paths, ignored } => {
                let held = self.held.as_ref().ok_or_else(|| invalid("no changes are held"))?;
                let most = self.sandbox.policy().limits().max_output;
                return held.diff(&paths, ignored, most).map(Reply::success);
            }
        };
        Ok(self.with_changes(may_have_written))
    }

    fn timeout(&self, seconds: Option<f64>) -> Result<Duration, Error> {
        match seconds {
            None => Ok(self.usual_timeout),
            Some(seconds) if seconds > 0.0 => Ok(Duration::try_from_secs_f64(seconds)
                .map_or(self.longest_timeout, |asked| asked.min(self.longest_timeout))),
            Some(_) => Err(invalid("timeout_seconds is not above zero")),
        }
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_mut))]
    fn with_changes(&self, mut reply: Reply) -> Reply {
        #[cfg(target_os = "linux")]
        if let Some(held) = &self.held {
            held.add_changes(&mut reply.document);
        }
        reply
    }
}
