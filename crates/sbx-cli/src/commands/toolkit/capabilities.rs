//! `sbx capabilities`.

use std::str::FromStr;

use sbx_exec::Error;
use sbx_project::Purpose;
use sbx_project::capabilities::{self, Target};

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
    pub(super) fn execute(self) -> Result<(), Error> {
        let project = self.options.open()?;
        let context = project.context();
        let named = context.env.get("SBX_PROBE_URL").filter(|url| !url.is_empty());
        let named = named.map_or(DEFAULT_TARGET.into(), |url| url.to_string_lossy());
        let target = self.probe_url.map_or_else(|| named.parse(), Ok)?;
        let prepared = project.prepare(Purpose::Run)?;
        let found = capabilities::cached(context, prepared.sandbox(), &target, self.refresh)?;
        output::print(match (self.json, self.prompt) {
            (true, _) => found.to_json() + "\n",
            (_, true) => found.prompt(),
            _ => found.summary(),
        })
    }
}
