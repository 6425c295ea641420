//! The configuration that no running command has had a hand in.

use std::path::{Path, PathBuf};

use sbx_changes::Protected;
use sbx_config::PROJECT_FILE;
use sbx_exec::Error;

type Contents = Result<Option<Vec<u8>>, Error>;

/// Reads a project's `sbx.toml` as it was before any command that has not been checked up on.
pub(crate) fn project_file_of_before(
    stores: PathBuf,
    notify: impl Fn(&str) + Send + Sync,
) -> impl Fn(&Path, &dyn Fn() -> Contents) -> Contents + Send + Sync {
    move |project, read| {
        let Ok(project) = project.canonicalize() else { return read() };
        let file = project.join(PROJECT_FILE);
        let trusted = Protected::of(&stores, &project).trusted(&file, read)?;
        if !read().is_ok_and(|now| now == trusted) {
            notify(&format!(
                "{file:?} changed while a command was running, so this run uses the one of before"
            ));
        }
        Ok(trusted)
    }
}
