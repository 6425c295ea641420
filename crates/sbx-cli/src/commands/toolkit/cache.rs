//! `sbx cache`.

use std::path::PathBuf;

use sbx_exec::Error;
use sbx_project::caches;
use serde_json::json;

use super::table;
use crate::observer;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum CacheCommand {
    /// List the caches that are kept for the project, with their sizes
    List(Scope),
    /// Drop them; the host's own caches stay as they are
    Clear(Scope),
}

#[derive(clap::Args)]
pub(crate) struct Scope {
    /// Those of every project
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR", conflicts_with = "all")]
    dir: Option<PathBuf>,
}

impl CacheCommand {
    pub(super) fn execute(self) -> Result<(), Error> {
        let (Self::List(scope) | Self::Clear(scope)) = &self;
        let context = observer::context()?;
        let project =
            (!scope.all).then(|| context.existing_project(scope.dir.as_deref())).transpose()?;
        let stores = caches::stores(&context, project.as_deref());
        let is_listed = scope.json || matches!(self, Self::List(_));
        let entries = stores.iter().filter(|_| is_listed).flat_map(|store| {
            let project = store.project().to_string_lossy();
            store.list().into_iter().map(move |kept| {
                json!({"project": project, "path": kept.path.to_string_lossy(), "size_bytes": kept.bytes})
            })
        });
        let entries: Vec<_> = entries.collect();
        if let Self::Clear(_) = self {
            // One that is in use does not keep the others.
            stores.iter().map(caches::clear).fold(Ok(()), Result::and)?;
        }
        let columns = &["project", "path", "size_bytes"][usize::from(!scope.all)..];
        if is_listed { table::print("caches", &entries, columns, scope.json) } else { Ok(()) }
    }
}
