//! Offering the person at the terminal to land what a command has just had held.

use std::io::IsTerminal;
use std::path::Path;

use nix::sys::termios::{FlushArg, tcflush};
use nix::unistd::{getpgrp, tcgetpgrp};
use sbx_changes::{Apply, Output, Review};
use sbx_exec::{Error, HeldChange, Outcome};
use sbx_project::Context;
use sbx_project::held::Held;

use crate::{observer, output, prompt};

/// A longer diff would scroll the command's own output away, so it is left to `sbx diff`.
const MOST_LINES: usize = 40;

/// The command has run, so a failure here must not take the place of its result.
pub(crate) fn to_apply(project: &Path, outcome: &Outcome) {
    let is_foreground = || tcgetpgrp(std::io::stdin()) == Ok(getpgrp());
    if !outcome.changes().is_empty()
        && prompt::is_possible()
        && is_foreground()
        && let Err(error) = ask(project, outcome)
    {
        output::say(&error.to_string());
    }
}

/// After a `--cow` run, says how to go on.
pub(crate) fn to_review(context: &Context, project: &Path) {
    let has_changes = || Held::of(context, project)?.layer().has_changes();
    let name = context.changes().map(|name| format!(" --changes {name}")).unwrap_or_default();
    if std::io::stderr().is_terminal() && has_changes().unwrap_or(false) {
        output::say(&format!(
            "the changes are held: `sbx diff{name}` shows them, `sbx apply{name}` lands them, and `sbx discard{name}` drops them",
        ));
    }
}

fn ask(project: &Path, outcome: &Outcome) -> Result<(), Error> {
    let context = observer::context()?;
    // A pipeline's job may have a terminal, and nobody at it.
    if context.env.get("CI").is_some() {
        return Ok(());
    }
    let held = Held::of(&context, project)?;
    let request =
        Apply::paths(outcome.changes().iter().map(HeldChange::path)).allow_protected(true);
    let shown = diff(&held.review_protected(&request)?);
    let question = match shown.lines().count() {
        0 => return Ok(()),
        1..=MOST_LINES => format!("{}\napply this now?", shown.trim_end()),
        lines => format!("apply these {lines} lines of `sbx diff` now?"),
    };
    // The command can have made the terminal type something.
    let _ = tcflush(std::io::stdin(), FlushArg::TCIFLUSH);
    if !prompt::confirm(&question, false) {
        return Ok(());
    }
    if diff(&held.review_protected(&request)?) != shown {
        output::say("another command has changed it meanwhile, so it is still held");
        return Ok(());
    }
    let skipped = held.apply_protected(&request)?.skipped;
    skipped.iter().for_each(|change| output::say(&format!("still held: {change}")));
    Ok(())
}

fn diff(review: &Review) -> String {
    let mut text = Vec::new();
    let _ = review.write_diff(&mut text, Output::Terminal);
    String::from_utf8_lossy(&text).into_owned()
}
