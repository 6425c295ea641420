//! Writing the man pages, for `cargo xtask dist`.

use std::path::PathBuf;

use sbx_exec::{Error, ErrorKind};

#[derive(clap::Args)]
pub(crate) struct ManPages {
    dir: PathBuf,
}

impl ManPages {
    pub(crate) fn execute(self, sbx: clap::Command) -> Result<i32, Error> {
        let written = std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(sbx, &self.dir));
        written.map(|()| 0).map_err(|cause| {
            Error::new(
                ErrorKind::Setup,
                format!("cannot write to {:?}: {cause}", self.dir),
                "name another folder",
            )
        })
    }
}
