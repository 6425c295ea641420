//! Telling a person what a failed command was denied.

use sbx_exec::Outcome;
use sbx_project::denied::Denied;

use crate::output;

const MOST_LINES: usize = 3;
pub(crate) const SENSITIVE: &str = " (careful: that may hold secrets)";

/// A denial in one line, as plain text.
pub(crate) fn line(denied: &Denied) -> String {
    const MOST_CHARS: usize = 300;
    let home = std::env::home_dir().unwrap_or_default();
    let action = match denied.kind.as_str() {
        "read" => "reading",
        "write" => "writing",
        "connect" => "a connection to",
        "resolve" => "a lookup of",
        "request" => "the request",
        _ => "the use of",
    };
    let [target, hint] = [&denied.target, &denied.hint].map(|text| sbx_escape::printable(text));
    let target: String = target.chars().take(MOST_CHARS).collect();
    let verb = if hint.starts_with('-') { "to allow it, add " } else { "" };
    let warning = if denied.is_sensitive(&home) { SENSITIVE } else { "" };
    format!("denied {action} {target}; {verb}{hint}{warning}")
}

pub(crate) fn after(outcome: &Outcome) {
    if outcome.success() {
        return;
    }
    let denials: Vec<_> = outcome.denials().iter().map(Denied::from).collect();
    // The proxy's were told as they happened.
    let untold: Vec<_> =
        denials.iter().filter(|it| it.inferred || !output::has_said(&it.hint)).collect();
    let more = untold.len().saturating_sub(MOST_LINES);
    let mut lines: Vec<_> = untold.into_iter().take(MOST_LINES).map(line).collect();
    if more > 0 {
        lines
            .push(format!("`sbx allow` lists {more} more, and grants what you pick for next time"));
    } else if denials.iter().any(|denied| denied.grant().is_some()) {
        lines.push("`sbx allow` grants that for next time".into());
    }
    lines.iter().for_each(|line| output::say(line));
}

/// For a `program` that has failed, and is a coding agent.
#[cfg(unix)]
pub(crate) fn suggest_agent(program: &std::ffi::OsStr) {
    let name = std::path::Path::new(program).file_name().and_then(|name| name.to_str());
    if let Some(name) = name.filter(|name| sbx_config::Agent::is_built_in(name)) {
        output::say(&format!("`sbx agent {name}` runs it with a home, its hosts and your API key"));
    }
}
