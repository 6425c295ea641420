//! `sbx mcp`.

use sbx_exec::Error;
use sbx_serve::mcp;

use crate::options::SandboxOptions;

#[derive(clap::Args)]
pub(crate) struct Mcp {
    #[command(flatten)]
    options: Box<SandboxOptions>,
}

impl Mcp {
    pub(super) fn execute(self) -> Result<i32, Error> {
        mcp::serve(&self.options.open_with(mcp::defaults())?).map(|()| 0)
    }
}
