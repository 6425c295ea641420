//! `sbx serve`.

use sbx_exec::Error;
use sbx_project::TemporaryProject;
use sbx_serve::rpc;

use crate::{observer, output};

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Print the JSON Schema of every method, and serve nothing
    #[arg(long)]
    schema: bool,
    /// Remove the temporary projects in which mapped users have left files
    #[arg(long, hide = true)]
    sweep: bool,
}

impl Serve {
    pub(super) fn execute(self) -> Result<i32, Error> {
        if self.sweep {
            let context = observer::context()?;
            #[cfg(target_os = "linux")]
            sbx_launch::unix::enter_user_namespace(&context.user.name, context.user.uid);
            return TemporaryProject::sweep(&context).map(|()| 0);
        }
        if self.schema { output::print(format!("{:#}\n", rpc::schema())) } else { rpc::serve() }
            .map(|()| 0)
    }
}
