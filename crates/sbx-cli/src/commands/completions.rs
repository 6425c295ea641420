//! `sbx completions`.

use sbx_exec::Error;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn execute(self, mut sbx: clap::Command) -> Result<i32, Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut sbx, "sbx", &mut script);
        output::print(script).map(|()| 0)
    }
}
