//! `sbx capabilities`.

use std::str::FromStr;

use sbx_exec::Error;

use super::remembered::Memory;
use crate::assemble::{self, Purpose};
use crate::capabilities::{Capabilities, Target};
use crate::context::Context;
use crate::options::SandboxOptions;
use crate::output;

const DEFAULT_TARGET: &str = "https://example.com/";

#[derive(clap::Args)]
pub(crate) struct Report {
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Print a paragraph for an agent's system prompt
    #[arg(long, conflicts_with = "json")]
    prompt: bool,
    /// Probe again, even if nothing seems to have changed
    #[arg(long)]
    refresh: bool,
    /// What to contact, if the policy allows it [default: SBX_PROBE_URL, else example.com]
    #[arg(long, value_name = "URL", value_parser = Target::from_str)]
    probe_url: Option<Target>,
    #[command(flatten)]
    options: SandboxOptions,
}

impl Report {
    pub(super) fn execute(self, context: &Context) -> Result<(), Error> {
        let named = context.env.get("SBX_PROBE_URL").filter(|url| !url.is_empty());
        let named = named.map_or(DEFAULT_TARGET.into(), |url| url.to_string_lossy());
        let target = self.probe_url.map_or_else(|| named.parse(), Ok)?;
        let assembled = assemble::from_options(context, &self.options, Purpose::Run)?;
        let sandbox = &assembled.sandbox;
        let memory = Memory::of(context, sandbox, &target)?;
        let found = match memory.still_valid().filter(|_| !self.refresh) {
            Some(found) => found.clone(),
            None => {
                let found =
                    Capabilities::probe(|it| sandbox.script(it), sandbox.policy(), Some(&target))?;
                let changes = memory.last().map(|last| found.changes_since(last));
                if let Some(changes) = changes.filter(|changes| !changes.is_empty()) {
                    output::say(&format!("changed since the last probe: {}", changes.join("; ")));
                }
                memory.keep(&found);
                found
            }
        };
        output::print(match (self.json, self.prompt) {
            (true, _) => found.to_json() + "\n",
            (_, true) => found.prompt(),
            _ => found.summary(),
        })
    }
}
