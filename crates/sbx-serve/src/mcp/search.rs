//! Finding files and lines, with the programs that are inside.

use std::num::NonZeroU32;

use sbx_exec::Error;
use sbx_project::snippet::quote;
use serde::Deserialize;

use super::reply::{Reply, invalid};
use super::runner::{Runner, word};

/// These are not entered, unless the search starts in one.
const PRUNE: &str = r#"\( -name .git -o -name node_modules \) ! -path "$top" -prune"#;
/// Drops the leading `./`, and the end of a long line.
const TIDY: &str = r"sed -E 's|^\./+||; s|^(.{250}.{250}).+|\1 [cut]|'";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFiles {
    #[serde(default)]
    path: String,
    name: Option<String>,
    depth: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchFiles {
    pattern: String,
    #[serde(default)]
    path: String,
    name: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

/// The glob for `find -name`. One that would match nothing in silence is refused.
fn glob(name: Option<&str>) -> Result<String, Error> {
    let name = name.unwrap_or("*").trim_start_matches("**/");
    match name.contains(['/', '{']) {
        true => Err(invalid("name has / or {; give the folder as path, and one glob such as *.rs")),
        false => Ok(quote(name)),
    }
}

fn run(runner: &Runner, path: &str, script: &str, field: &str) -> Result<Reply, Error> {
    // A pipeline hides a failure, so a bad path must show first.
    let script = format!(r#"top={}; ls "$top" >/dev/null || exit; {script} | {TIDY}"#, word(path));
    Ok(Reply::of(&runner.run(&mut runner.script(script))?).calling_output(field).in_brief())
}

impl ListFiles {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let depth = self.depth.map(NonZeroU32::get).or(self.name.is_none().then_some(1));
        let depth = depth.map(|depth| format!("-maxdepth {depth}")).unwrap_or_default();
        let name = glob(self.name.as_deref())?;
        let script = format!(
            r#"find -H "$top" -mindepth 1 {depth} \( {PRUNE} -o -name '*' \) -name {name} \
              \( -type d -exec printf '%s/\n' {{}} + -o -print \) | LC_ALL=C sort"#
        );
        run(runner, &self.path, &script, "paths")
    }
}

impl SearchFiles {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        if self.pattern.replace(r"\\", "").contains(r"\d") {
            return Err(invalid(r"grep -E has no \d; write [0-9]"));
        }
        // In a UTF-8 locale, grep leaves out lines in any other encoding.
        let locale = if self.pattern.is_ascii() { "env LC_ALL=C" } else { "" };
        let case = if self.ignore_case { "i" } else { "" };
        let grep = format!("{locale} grep -nHIE{case} -e {}", quote(&self.pattern));
        let name = glob(self.name.as_deref())?;
        let script = format!(
            r#"echo | {grep} >/dev/null; [ $? -lt 2 ] || exit 2
              find -H "$top" {PRUNE} -o -type f -name {name} -exec {grep} {{}} +"#
        );
        run(runner, &self.path, &script, "matches")
    }
}
