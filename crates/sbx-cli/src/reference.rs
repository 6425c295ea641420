//! The generated tables of the manual, which also pin every flag, key and trust rule.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};
use sbx_config::{Flag, KEYS, Shape};

/// The commands that take the sandbox's options have this one, and these headings.
const SHARED_FLAG: &str = "hide_glob";

fn table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let mut rows = String::new();
    for arg in args.filter(|arg| !arg.is_hide_set() && arg.get_id() != "help") {
        let short = arg
            .get_short()
            .filter(|_| arg.get_long().is_some())
            .map(|short| format!("-{short}, "))
            .unwrap_or_default();
        let values: Vec<_> = arg
            .get_possible_values()
            .iter()
            .filter(|value| !value.is_hide_set())
            .map(|value| format!("`{}`", value.get_name()))
            .collect();
        let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
        if !values.is_empty() {
            write!(help, ": {}", values.join(", ")).unwrap();
        }
        if let ([default], true) = (arg.get_default_values(), arg.get_action().takes_values()) {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
        writeln!(
            rows,
            "| `{short}{}` | {} |",
            arg.to_string().replace('|', "\\|"),
            help.replace('|', "\\|")
        )
        .unwrap();
    }
    if rows.is_empty() { rows } else { format!("| Argument | Meaning |\n|---|---|\n{rows}\n") }
}

fn describe(page: &mut String, command: &Command, run: &Command) {
    if command.has_subcommands() {
        let visible = command
            .get_subcommands()
            .filter(|inner| !inner.is_hide_set() && inner.get_name() != "help");
        return visible.for_each(|inner| describe(page, inner, run));
    }
    let takes_options = command.get_arguments().any(|arg| arg.get_id() == SHARED_FLAG);
    let is_shared = |arg: &Arg| {
        takes_options
            && run.get_arguments().any(|shared| {
                shared.get_help_heading().is_some() && shared.get_id() == arg.get_id()
            })
    };
    let name = command.get_bin_name().unwrap_or_default();
    let options =
        if takes_options { " Takes the [sandbox options](#sandbox-options)." } else { "" };
    let own = table(command.get_arguments().filter(|arg| !is_shared(arg)));
    write!(page, "### {name}\n\n{}.{options}\n\n{own}", command.get_about().unwrap_or_default())
        .unwrap();
}

#[test]
fn the_reference_is_up_to_date() {
    let mut sbx = crate::commands::Command::command();
    sbx.build();
    let run = sbx.find_subcommand("run").unwrap();
    let mut page = String::from("## Sandbox options\n\n");
    let mut headings: Vec<_> = run.get_arguments().filter_map(Arg::get_help_heading).collect();
    headings.dedup();
    for heading in headings {
        write!(
            page,
            "### {heading}\n\n{}",
            table(run.get_arguments().filter(|arg| arg.get_help_heading() == Some(heading)))
        )
        .unwrap();
    }
    page += "## Commands\n\n";
    describe(&mut page, &sbx, run);
    sbx_testkit::assert_generated("docs/reference/cli.md", &page);
}

#[test]
fn the_table_of_keys_is_up_to_date() {
    let mut rows: Vec<(Vec<String>, String)> = Vec::new();
    for key in KEYS {
        let meaning =
            if key.flag == Flag::FileOnly { format!(". {}", key.help) } else { String::new() };
        let count = match key.shape {
            Shape::One => "One",
            Shape::Named => "Table or list",
            _ => "List",
        };
        let rest = format!("{count} | {}{meaning} | {}", key.form, key.needs_trust);
        let name = format!("`{}`", key.name);
        match rows.iter_mut().find(|(_, known)| *known == rest) {
            Some((names, _)) => names.push(name),
            None => rows.push((vec![name], rest)),
        }
    }
    let mut page =
        String::from("| Keys | Takes | Value | Needs [trust](#trust) |\n|---|---|---|---|\n");
    page.extend(rows.iter().map(|(names, rest)| format!("| {} | {rest} |\n", names.join(", "))));
    sbx_testkit::assert_generated("docs/reference/configuration.md", &page);
}
