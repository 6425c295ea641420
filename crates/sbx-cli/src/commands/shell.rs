//! Making an interactive shell a place to stay. The user's start-up files are left outside, since
//! they often hold secrets.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use sbx_exec::{Command, Sandbox};

/// The user's shell, with a prompt that says where it is, and its history in the folder `history`.
pub(super) fn interactive(sandbox: &Sandbox, history: Option<&Path>) -> Command {
    let (policy, mut command) = (sandbox.policy(), sandbox.shell());
    let path = std::env::var_os("SHELL").unwrap_or_default();
    let kind = Path::new(&path).file_name().and_then(OsStr::to_str).unwrap_or_default();
    // A prompt is expanded like a command.
    let name: String =
        policy.name().chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect();
    let mark = if name == "default" { "[sbx]".into() } else { format!("[sbx {name}]") };
    let is_users = |name: &str| policy.env().any(|(named, ..)| named == name);
    // An image's own start-up file sets another prompt.
    let keep_mark = format!("; [[ $PS1 == *'{mark}'* ]] || PS1='{mark} '$PS1");
    let mut variables: Vec<(&str, OsString)> = vec![
        ("PS1", format!("{mark} {}\\$ ", if kind == "bash" { "\\w" } else { "$PWD" }).into()),
        (
            "PROMPT_COMMAND",
            format!("history -a{}", if is_users("PS1") { "" } else { &keep_mark }).into(),
        ),
        ("HISTSIZE", "10000".into()),
    ];
    let file = if kind == "zsh" { "zsh_history" } else { "history" };
    variables.extend(history.map(|folder| ("HISTFILE", folder.join(file).into())));
    if kind == "zsh" {
        variables[0].1 = format!("{mark} %~%# ").into();
        variables.push(("SAVEHIST", "10000".into()));
    } else if kind == "fish" && policy.exposes_toolchains() && Path::new(&path).starts_with("/usr")
    {
        command
            .args(["-C", &format!("function fish_prompt; echo -n '{mark}' (prompt_pwd)'> '; end")]);
    }
    for (name, value) in variables.into_iter().filter(|(name, _)| !is_users(name)) {
        command.env(name, value);
    }
    command
}
