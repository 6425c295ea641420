//! `sbx trust`.

use std::path::PathBuf;

use sbx_argv::quote;
use sbx_config::PROJECT_FILE;
use sbx_exec::Error;
use sbx_project::ConfigFiles;
use serde_json::json;

use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Trust {
    /// Withdraw the approval
    #[arg(long)]
    revoke: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl Trust {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let context = observer::context()?;
        let project = context.existing_project(self.dir.as_deref())?;
        let sources = context.project_sources(self.dir.as_deref(), &ConfigFiles::UserAndProject);
        let (file, requests, verdict) = if self.revoke {
            let verdict =
                if sources.revoke()? { "is no longer trusted" } else { "was not trusted" };
            (project.join(PROJECT_FILE), Vec::new(), verdict)
        } else {
            let approval = sources.trust()?;
            let verdict = match approval.requests() {
                [] => "is trusted until it changes; it asks for nothing beyond your own settings",
                _ => "is trusted until it changes, and gets:",
            };
            (approval.file().to_owned(), approval.requests().to_vec(), verdict)
        };
        output::print(if self.json {
            let (file, trusted) = (file.to_string_lossy(), !self.revoke);
            let document =
                json!({"version": 1, "file": file, "trusted": trusted, "requests": requests});
            format!("{document:#}\n")
        } else {
            let lines: String = requests.iter().map(|request| format!("  {request}\n")).collect();
            format!("{} {verdict}\n{lines}", quote(&file))
        })?;
        Ok(0)
    }
}
