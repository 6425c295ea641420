//! A command line that could not be parsed, as one message like any other error.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::ErrorKind::{
    DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion,
};
use sbx_exec::{Error, ErrorKind};
use sbx_project::snippet;

use crate::commands::Command;
use crate::commands::run::Reporting;
use crate::{output, overview};

/// Prints the help or the error, and gives the exit status.
pub(crate) fn explain(error: &clap::Error, args: &[OsString]) -> i32 {
    if let kind @ (DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand) =
        error.kind()
    {
        // Parsed again, so that a run does not pay for the list of commands.
        let grouped = overview::grouped(Command::command()).try_get_matches_from(args);
        let _ = grouped.as_ref().err().unwrap_or(error).print();
        return if kind == DisplayHelpOnMissingArgumentOrSubcommand { 125 } else { 0 };
    }
    let command = subcommand(args);
    let error = in_words(error, &command);
    let flags: Vec<_> = args.iter().take_while(|arg| *arg != "--").collect();
    let json = flags.iter().any(|flag| *flag == "--json")
        || value_of(&flags, "--format").is_some_and(|format| format.eq_ignore_ascii_case("json"));

    // A caller who asked for a document gets one, even when the rest of the line is wrong.
    let _ = output::print(match command.as_str() {
        "sbx run" | "sbx shell" | "sbx exec" => {
            let reporting =
                Reporting { json, report: value_of(&flags, "--report").map(Into::into) };
            return reporting.deliver(|| Err(error)).unwrap_or_else(|error| output::fail(&error));
        }
        "sbx code" => snippet::Document::of_error(&error).text(),
        "sbx steps" if json => output::steps_error_document(&error),
        _ if json => output::error_document(&error),
        _ => String::new(),
    });
    output::fail(&error)
}

/// As much of `args` as names a subcommand, such as `sbx image build`.
fn subcommand(args: &[OsString]) -> String {
    let mut root = Command::command();
    root.build();
    let mut words = args.iter().skip(1);
    let path = std::iter::successors(Some(&root), |parent| parent.find_subcommand(words.next()?));
    path.map(clap::Command::get_name).collect::<Vec<_>>().join(" ")
}

fn in_words(error: &clap::Error, command: &str) -> Error {
    let rendered = error.render().to_string();
    let paragraphs = rendered
        .split("\n\n")
        .take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let mut sentences =
        paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = sentences.next().unwrap_or_default().replacen("error: ", "", 1);
    let may_be_the_agents =
        command == "sbx agent" && error.kind() != clap::error::ErrorKind::MissingRequiredArgument;
    let hints: Vec<_> = sentences
        .flat_map(|tips| tips.split("tip: ").map(|tip| tip.trim().to_owned()).collect::<Vec<_>>())
        // An unknown long flag is a mistake, and hardly ever meant as a value.
        .filter(|tip| !tip.is_empty() && !tip.starts_with("to pass '--"))
        .chain(may_be_the_agents.then(|| "the agent's own arguments go after `--`".into()))
        .chain([format!("see `{command} --help`")])
        .collect();
    Error::new(ErrorKind::Invalid, message, hints.join("; "))
}

fn value_of(flags: &[&OsString], name: &str) -> Option<OsString> {
    let separate = flags
        .windows(2)
        .find(|pair| pair[0] == name && !pair[1].as_encoded_bytes().starts_with(b"-"));
    let joined = flags.iter().find_map(|flag| flag.to_str()?.strip_prefix(name)?.strip_prefix('='));
    separate.map(|pair| pair[1].clone()).or(joined.map(Into::into))
}
