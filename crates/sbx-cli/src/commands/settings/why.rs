//! `sbx why`.

use std::ffi::OsString;

use sbx_argv::quote;
use sbx_exec::{Error, ErrorKind};
use sbx_policy::Origin;
use sbx_policy::egress::Target;
use sbx_project::why::{self, Answer, Question};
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

impl Why {
    pub(super) fn execute(self) -> Result<i32, Error> {
        // What follows an `=` may be a secret, so it is not repeated.
        let has_value =
            self.action == Action::Env && self.target.as_encoded_bytes().contains(&b'=');
        if self.target.is_empty() || has_value {
            let hint = "name one path, host or variable, as in `sbx why env HOME`";
            return Err(Error::new(ErrorKind::Invalid, "that names nothing to ask about", hint));
        }
        let question = match self.action {
            Action::Read => Question::Read(self.target.as_ref()),
            Action::Write => Question::Write(self.target.as_ref()),
            Action::Connect => Question::Connect(parse_target(&self.target.to_string_lossy())?),
            Action::Env => Question::Variable(&self.target),
        };
        let target = match &question {
            Question::Connect(target) => target.to_string(),
            _ => self.target.to_string_lossy().into_owned(),
        };
        let (engine, answer) = why::ask(&self.options.open()?, &question)?;
        output::print(if self.json {
            let document = json!({
                "version": 1,
                "action": self.action.as_str(),
                "target": target,
                "engine": engine.as_str(),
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
    let place = authority.rsplit('@').next().unwrap_or(authority);
    match place.is_ascii() {
        true => Target::parse_or(place, port.parse()?),
        false if place.contains(':') => place.parse(),
        false => format!("{place}:{port}").parse(),
    }
}
