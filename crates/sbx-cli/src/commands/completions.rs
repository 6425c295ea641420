//! `sbx completions`.

use sbx_exec::Error;

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn execute(self, all: clap::Command) -> Result<i32, Error> {
        // The generators would offer hidden subcommands too.
        let visible = all.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
        let mut sbx =
            clap::Command::new("sbx").version(env!("CARGO_PKG_VERSION")).subcommands(visible);
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut sbx, "sbx", &mut script);
        output::print(script).map(|()| 0)
    }
}
