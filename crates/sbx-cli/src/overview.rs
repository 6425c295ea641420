//! The help of `sbx` itself. clap cannot put subcommands under several headings.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 7] = [
    ("Run", &["run", "shell", "agent", "steps", "code"]),
    ("Review changes", &["diff", "apply", "discard"]),
    ("Keep a sandbox up", &["start", "exec", "ps", "logs", "kill", "cp", "stop"]),
    ("Serve programs", &["mcp", "serve"]),
    ("Find out", &["explain", "why", "doctor", "capabilities", "help"]),
    ("Set up", &["allow", "config", "trust", "setup", "completions"]),
    ("Manage what is stored", &["workspace", "image", "cache", "secret"]),
];

/// Gives `sbx` a help that lists its commands in groups.
pub(crate) fn grouped(mut sbx: Command) -> Command {
    sbx.build();
    let (header, literal) = (sbx.get_styles().get_header(), sbx.get_styles().get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        // Some commands are for Unix only.
        let commands: Vec<_> = names.iter().filter_map(|name| sbx.find_subcommand(name)).collect();
        if !commands.is_empty() {
            let _ = writeln!(template, "\n{header}{title}:{header:#}");
        }
        for command in commands {
            let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
            let _ = writeln!(template, "  {literal}{name:14}{literal:#}{about}");
        }
    }
    let _ = write!(template, "\n{header}Options:{header:#}\n{{options}}");
    sbx.help_template(template)
}

#[test]
fn every_command_is_listed_once() {
    let mut sbx = grouped(<crate::commands::Command as clap::CommandFactory>::command());
    let help = sbx.render_help().to_string();
    for name in sbx.get_subcommands().filter(|it| !it.is_hide_set()).map(Command::get_name) {
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name} in {help}");
    }
}
