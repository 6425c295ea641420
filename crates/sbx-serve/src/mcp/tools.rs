//! What the tools do. Files too are reached by a command inside, so the policy decides.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rmcp::model::Tool;
use sbx_exec::{Command, Error, ErrorKind, Instance, Outcome, Sandbox, Stdio};
use sbx_project::Context;
use sbx_project::capabilities::Capabilities;
use sbx_project::snippet::{Snippet, unnamed_file};
use serde_json::{Value, json};

use super::catalog::{self, Call};
#[cfg(target_os = "linux")]
use super::held::Held;

/// Both give way to a timeout in the policy.
const USUAL_TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

/// A document for the model, as a success or as a failure.
type Answer = Result<Value, Value>;

pub(super) struct Tools {
    sandbox: Sandbox,
    instance: Instance,
    /// How many of the instance's warnings the client has had.
    told: AtomicUsize,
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
            usual_timeout: timeout.unwrap_or(USUAL_TIMEOUT),
            longest_timeout: timeout.unwrap_or(LONGEST_TIMEOUT),
        })
    }

    pub(super) fn list(&self) -> Vec<Tool> {
        let holds_changes = self.sandbox.policy().cow_layer().is_some();
        catalog::tools(self.usual_timeout, self.longest_timeout, holds_changes)
    }

    pub(super) fn call(&self, call: Value, is_cancelled: &dyn Fn() -> bool) -> Answer {
        let call = serde_json::from_value(call).map_err(|cause| invalid(&cause.to_string()));
        let mut answer =
            call.and_then(|call| self.perform(call, is_cancelled)).unwrap_or_else(|error| {
                let result: Value =
                    serde_json::from_str(&sbx_exec::error_to_json(&error)).unwrap_or_default();
                Err(json!({"status": "error", "error": result["error"]}))
            });
        let (Ok(document) | Err(document)) = &mut answer;
        self.add_warnings(document);
        answer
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

    fn perform(&self, call: Call, is_cancelled: &dyn Fn() -> bool) -> Result<Answer, Error> {
        let script = |text: &OsStr| {
            let mut command = self.instance.script(text);
            // This process's own input is the protocol.
            command.stdin(Stdio::null());
            command
        };
        let run = |command: &mut Command, seconds| {
            run(command.timeout(self.timeout(seconds)?), is_cancelled)
        };
        let (outcome, document) = match call {
            Call::RunCommand { command, timeout_seconds } => {
                let outcome = run(&mut script(command.as_ref()), timeout_seconds)?;
                let document = self.with_changes(result_of(&outcome))?;
                (outcome, document)
            }
            Call::RunCode { language, code, input, timeout_seconds } => {
                let input = input.map(|input| Value::Object(input).to_string());
                let snippet = Snippet::new(language, &code, input.as_deref())?;
                let outcome = run(&mut snippet.command(script)?, timeout_seconds)?;
                let given = snippet.document(&outcome);
                let mut document = self.with_changes(shorten(given.result))?;
                document["value"] = serde_json::to_value(given.value).unwrap_or_default();
                (outcome, document)
            }
            Call::ReadFile { path, first_line, lines } => {
                let first = first_line.map_or(1, |line| u64::from(line.get()));
                let last = lines
                    .map_or("$".into(), |lines| (first + u64::from(lines.get()) - 1).to_string());
                let text = format!(r#"exec sed -n '{first},{last}p' "$0""#);
                let outcome = run(script(text.as_ref()).arg(Path::new(".").join(path)), None)?;
                let mut document = result_of(&outcome);
                for (stream, name) in [("stdout", "content"), ("stdout_base64", "content_base64")] {
                    if let Some(value) = document.as_object_mut().and_then(|all| all.remove(stream))
                    {
                        document[name] = value;
                    }
                }
                (outcome, document)
            }
            Call::WriteFile { path, content } => {
                let path = Path::new(".").join(path);
                let mut command = script(r#"mkdir -p "$2" && exec cat >"$1""#.as_ref());
                command.arg("sh").arg(&path).arg(path.parent().unwrap_or(&path));
                let outcome = run(command.stdin(unnamed_file(&content)?), None)?;
                let document = self.with_changes(result_of(&outcome))?;
                (outcome, document)
            }
            Call::Capabilities {} => {
                return Capabilities::probe(script, self.sandbox.policy(), None)
                    .map(|found| Ok(json!(found)));
            }
            #[cfg(target_os = "linux")]
            Call::Diff { paths, ignored } => {
                let held = self.held.as_ref().ok_or_else(|| invalid("no changes are held"))?;
                return held
                    .diff(&paths, ignored, self.sandbox.policy().limits().max_output)
                    .map(Ok);
            }
        };
        Ok(if outcome.success() { Ok(document) } else { Err(document) })
    }

    fn timeout(&self, seconds: Option<f64>) -> Result<Duration, Error> {
        match seconds {
            None => Ok(self.usual_timeout),
            Some(seconds) if seconds > 0.0 => Ok(Duration::try_from_secs_f64(seconds)
                .map_or(self.longest_timeout, |asked| asked.min(self.longest_timeout))),
            Some(_) => Err(invalid("timeout_seconds is not above zero")),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn with_changes(&self, document: Value) -> Result<Value, Error> {
        Ok(document)
    }
}

#[cfg(target_os = "linux")]
impl Tools {
    fn with_changes(&self, mut document: Value) -> Result<Value, Error> {
        if let Some(held) = &self.held {
            held.add_news(&mut document)?;
        }
        Ok(document)
    }
}

fn run(command: &mut Command, is_cancelled: &dyn Fn() -> bool) -> Result<Outcome, Error> {
    let mut child = command.stdout(Stdio::capture()).stderr(Stdio::capture()).spawn()?;
    let mut pause = Duration::from_micros(200);
    loop {
        if is_cancelled() {
            child.kill();
            return child.wait();
        }
        if let Some(outcome) = child.try_wait()? {
            return Ok(outcome);
        }
        std::thread::sleep(pause);
        pause = (pause * 5 / 4).min(Duration::from_millis(50));
    }
}

fn result_of(outcome: &Outcome) -> Value {
    shorten(serde_json::from_str(&outcome.to_json()).unwrap_or_default())
}

/// Leaves out what is the same in every result, since a model pays for each word.
fn shorten(mut result: Value) -> Value {
    if let Some(fields) = result.as_object_mut() {
        fields.retain(|name, _| !["version", "engine", "enforcement"].contains(&name.as_str()));
    }
    result
}

fn invalid(problem: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("bad arguments: {problem}"),
        "see the tool's input schema",
    )
}
