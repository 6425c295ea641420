//! `sbx why`.

mod files;
mod view;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use sbx_argv::quote;
use sbx_config::Selection;
use sbx_exec::{Error, ErrorKind, Network, Sandbox};
use sbx_policy::egress::{Host, Reason, Target};
use sbx_policy::{Guarantee, Level, Origin, Plan};
use sbx_project::{Context, Purpose};
use serde_json::json;

use crate::options::SandboxOptions;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Why {
    /// What the command would do
    #[arg(value_enum, ignore_case = true)]
    action: Action,
    /// What it would do that to
    #[arg(value_name = "PATH|HOST[:PORT]|NAME")]
    target: OsString,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    options: SandboxOptions,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Read a file or list a folder
    Read,
    /// Change or create a file
    Write,
    /// Open a connection; the port defaults to 443
    Connect,
    /// See a variable
    Env,
}

impl Action {
    fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Connect => "connect",
            Self::Env => "env",
        }
    }
}

#[derive(Default)]
struct Answer {
    is_allowed: bool,
    reason: String,
    origin: Option<Origin>,
    /// What gives the opposite answer.
    hint: Option<String>,
    /// The path that the command has to use, if it is not the one that was asked about.
    inside: Option<PathBuf>,
    /// Whether the command only reaches something of the sandbox's own, and not the host's.
    is_private: bool,
}

impl Answer {
    fn new(is_allowed: bool, reason: impl Into<String>) -> Self {
        Self { is_allowed, reason: reason.into(), ..Self::default() }
    }

    fn by(self, origin: &Origin) -> Self {
        Self { origin: Some(origin.clone()), ..self }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// The answer of an engine that does not keep `guarantee` at all.
    fn unenforced(plan: &Plan, guarantee: Guarantee) -> Option<Self> {
        let rating = plan.enforcement().get(guarantee)?;
        let reason = format!("with the {} engine, {guarantee} is {rating}", plan.engine());
        matches!(rating.level(), Level::None | Level::Delegated)
            .then(|| Self::new(true, reason).hint("--engine auto"))
    }
}

/// How to take back the rule from `origin`, which `flag` gives on the command line.
fn removal(origin: &Origin, flag: &str) -> String {
    match origin {
        Origin::File(place) => format!("remove the rule at {place}"),
        _ => format!("remove {flag}"),
    }
}

impl Why {
    pub(super) fn execute(self) -> Result<i32, Error> {
        // What follows an `=` may be a secret, so it is not repeated.
        let has_value =
            self.action == Action::Env && self.target.as_encoded_bytes().contains(&b'=');
        if self.target.is_empty() || has_value {
            let hint = "name one path, host or variable, as in `sbx why env HOME`";
            return Err(Error::new(ErrorKind::Invalid, "that names nothing to ask about", hint));
        }
        let project = self.options.open()?;
        let (context, selection) = (project.context(), project.selection()?);
        let prepared = project.prepare(Purpose::Describe(None))?;
        let sandbox = prepared.sandbox();
        let plan = sandbox.plan(sandbox.working_engine())?;
        // What a run would refuse has no answer.
        plan.accept()?.iter().for_each(|notice| output::say(notice));

        let mut target = self.target.to_string_lossy().into_owned();
        let answer = match self.action {
            Action::Read | Action::Write => {
                files::answer(context, &plan, self.action, self.target.as_ref())?
            }
            Action::Connect => {
                let parsed = parse_target(&target)?;
                target = parsed.to_string();
                connect(&selection, &plan, &parsed)
            }
            Action::Env => variable(context, sandbox, &plan, &self.target),
        };
        output::print(if self.json {
            let document = json!({
                "version": 1,
                "action": self.action.as_str(),
                "target": target,
                "engine": plan.engine().as_str(),
                "allowed": answer.is_allowed,
                "private": answer.is_private,
                "inside": answer.inside.as_ref().map(|path| path.to_string_lossy()),
                "reason": answer.reason,
                "origin": answer.origin.as_ref().map(Origin::to_string),
                "hint": answer.hint,
            });
            format!("{document:#}\n")
        } else {
            text(&answer, self.action, &target)
        })?;
        Ok(i32::from(!answer.is_allowed))
    }
}

fn text(answer: &Answer, action: Action, target: &str) -> String {
    let (verdict, change) = match (answer.is_allowed, answer.is_private) {
        (true, true) => ("allowed, but not on the host", "to reach the host's"),
        (true, false) => ("allowed", "to deny it"),
        (false, _) => ("denied", "to allow it"),
    };
    let origin = answer.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
    let mut text =
        format!("{verdict}: {} {}\n  {}{origin}\n", action.as_str(), quote(target), answer.reason);
    text.extend(answer.inside.iter().map(|path| format!("  inside, it is {}\n", quote(path))));
    text.extend(answer.hint.iter().map(|hint| format!("  {change}: {hint}\n")));
    text
}

/// `HOST[:PORT]`, or a URL as it was pasted.
fn parse_target(text: &str) -> Result<Target, Error> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let port = match scheme {
        "http" | "ws" => "80",
        "ssh" => "22",
        _ => "443",
    };
    Target::parse_or(authority.rsplit('@').next().unwrap_or(authority), port.parse()?)
}

fn connect(selection: &Selection<'_>, plan: &Plan, target: &Target) -> Answer {
    let origin = |key: &str, value: &dyn ToString| {
        let mut all = selection.show().into_iter();
        let found = all.find(|shown| shown.key == key && shown.value == value.to_string());
        found.map_or(Origin::Default("the network is off"), |shown| shown.origin)
    };
    if plan.policy().network() == Network::Host {
        let answer = Answer::new(true, "the sandbox is on the host's network");
        return answer.by(&origin("net", &"host")).hint("--net off");
    }
    if let Some(answer) = Answer::unenforced(plan, Guarantee::Network) {
        return answer;
    }
    let egress = plan.policy().egress();
    let mut decision = egress.decide(target);
    if let Host::Name(name) = target.host() {
        let pinned = egress.pinned(name).map(|address| egress.decide_address(target, address));
        decision = pinned.max_by_key(|decision| decision.is_allowed()).unwrap_or(decision);
    }
    let answer = Answer::new(decision.is_allowed(), decision.reason().to_string());
    let answer = match decision.reason() {
        Reason::AllowHost(rule) => {
            answer.by(&origin("allow_host", rule)).hint(format!("--deny-host {}", target.host()))
        }
        Reason::HostPort(port) => {
            let origin = origin("host_port", port);
            answer.by(&origin).hint(removal(&origin, &format!("--host-port {port}")))
        }
        Reason::DenyHost(rule) => answer.by(&origin("deny_host", rule)),
        _ if egress.is_empty() => answer.by(&origin("net", &"off")),
        _ => answer,
    };
    decision.hint().into_iter().fold(answer, Answer::hint)
}

/// Never tells the value, which may be a secret.
fn variable(context: &Context, sandbox: &Sandbox, plan: &Plan, name: &OsStr) -> Answer {
    let callers = context.env.iter().find(|(own, _)| *own == name).map(|(_, value)| value);
    let origin = sandbox.variable_origin(name);
    match (sandbox.variables(plan).get(name), callers) {
        (Some(value), _) => {
            let is_passed = Some(value.as_os_str()) == callers;
            let reason = if is_passed { "it has your value" } else { "it is set for the sandbox" };
            let hint = match origin.is_explicit() {
                true => removal(&origin, "the flag that sets or passes it"),
                false => format!("-e {}=", quote(name)),
            };
            Answer::new(true, reason).by(&origin).hint(hint)
        }
        (None, Some(_)) => {
            Answer::new(false, "no rule passes it").hint(format!("-e {}", quote(name)))
        }
        (None, None) => Answer::new(false, "it is not set here, and no rule gives it a value")
            .hint(format!("-e {}=VALUE", quote(name))),
    }
}
