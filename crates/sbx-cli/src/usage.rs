//! A command line that could not be parsed, as one message like any other error.

use std::ffi::OsString;

use clap::error::ErrorKind::{
    DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion, InvalidSubcommand,
};
use sbx_exec::{Error, ErrorKind};

use crate::commands::run::Reporting;
use crate::output;

/// Prints the help or the error, and gives the exit status.
pub(crate) fn explain(error: &clap::Error, args: &[OsString]) -> i32 {
    if let kind @ (DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand) =
        error.kind()
    {
        let _ = error.print();
        return if kind == DisplayHelpOnMissingArgumentOrSubcommand { 125 } else { 0 };
    }
    let rendered = error.render().to_string();
    let paragraphs = rendered
        .split("\n\n")
        .take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let mut sentences =
        paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = sentences.next().unwrap_or_default().replacen("error: ", "", 1);
    let subcommand = args
        .get(1)
        .and_then(|name| name.to_str())
        .filter(|name| !name.starts_with('-') && error.kind() != InvalidSubcommand);
    let help = format!(
        "see `sbx {}--help`",
        subcommand.map(|name| format!("{name} ")).unwrap_or_default()
    );
    let hints: Vec<_> = sentences
        .map(|tip| tip.replacen("tip: ", "", 1).replace(" tip: ", "; "))
        .chain([help])
        .collect();

    let gives_result = matches!(subcommand, Some("run" | "shell" | "exec"));
    let reporting = if gives_result { requested_reporting(args) } else { Reporting::default() };
    let failed =
        reporting.deliver(|| Err(Error::new(ErrorKind::Invalid, message, hints.join("; "))));
    failed.unwrap_or_else(|error| output::fail(&error))
}

/// A caller who asked for a result gets one, even when the rest of the line is wrong.
fn requested_reporting(args: &[OsString]) -> Reporting {
    let flags: Vec<_> = args.iter().take_while(|arg| *arg != "--").collect();
    let separate = flags
        .windows(2)
        .find(|pair| pair[0] == "--report" && !pair[1].as_encoded_bytes().starts_with(b"-"));
    let joined = flags.iter().find_map(|flag| flag.to_str()?.strip_prefix("--report="));
    Reporting {
        json: flags.iter().any(|flag| *flag == "--json"),
        report: separate.map(|pair| pair[1].into()).or(joined.map(Into::into)),
    }
}
