//! Whether a project's sandbox allows something, by which rule, and what would change that.

mod answer;
mod files;
mod links;

use std::ffi::OsStr;
use std::path::Path;

use sbx_argv::quote;
use sbx_config::Selection;
use sbx_exec::{Engine, Error, Network, Sandbox};
use sbx_policy::egress::{Host, Reason, Target};
use sbx_policy::{Guarantee, Origin, Plan};

pub use self::answer::Answer;
use self::answer::removal;
use crate::context::Context;
use crate::options::Purpose;
use crate::project::Project;

/// What a command would do.
#[derive(Debug, Clone)]
pub enum Question<'a> {
    /// Read a file or list a folder.
    Read(&'a Path),
    /// Change or create a file.
    Write(&'a Path),
    /// Open a connection.
    Connect(Target),
    /// See a variable.
    Variable(&'a OsStr),
}

/// The engine that would run a command, and its answer. What a run would refuse has none.
pub fn ask(project: &Project, question: &Question<'_>) -> Result<(Engine, Answer), Error> {
    let (context, prepared) = (project.context(), project.prepare(Purpose::Describe(None))?);
    let sandbox = prepared.sandbox();
    let plan = sandbox.plan(sandbox.working_engine())?;
    plan.accept()?.iter().for_each(|notice| context.notice(notice));
    let answer = match question {
        Question::Read(path) => files::answer(&plan, &context.expand(path), false)?,
        Question::Write(path) => files::answer(&plan, &context.expand(path), true)?,
        Question::Connect(target) => connect(&project.selection()?, &plan, target),
        Question::Variable(name) => variable(context, sandbox, &plan, name),
    };
    Ok((plan.engine(), answer))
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
            let requests = egress.requests().iter().filter(|it| it.host().covers(target));
            let secret = egress.secret_hosts().iter().find(|it| it.host() == rule);
            let answer = match (Vec::from_iter(requests.map(ToString::to_string)), secret) {
                (rules, _) if !rules.is_empty() => {
                    Answer::new(true, format!("only for the requests '{}'", rules.join("', '")))
                        .by(&origin("allow_request", &rules[0]))
                }
                (_, Some(secret)) => Answer::new(true, format!("--secret-host {secret}"))
                    .by(&origin("secret_host", secret)),
                _ => answer.by(&origin("allow_host", rule)),
            };
            answer.hint(format!("--deny-host {}", target.host()))
        }
        Reason::HostPort(port) => {
            let origin = origin("host_port", port);
            answer.by(&origin).hint(removal(&origin, &format!("--host-port {port}")))
        }
        Reason::DenyHost(rule) => answer.by(&origin("deny_host", rule)),
        _ if egress.rule_to_ask_for(target).is_some() => {
            Answer::new(false, "no rule allows it, so you would be asked").by(&origin("ask", &true))
        }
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
            let is_withheld =
                plan.policy().egress().secret_hosts().iter().any(|it| it.variable() == name);
            let reason = if is_withheld {
                "it has a stand-in for the secret"
            } else if is_passed {
                "it has your value"
            } else {
                "it is set for the sandbox"
            };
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
