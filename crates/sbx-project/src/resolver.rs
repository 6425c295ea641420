//! The secrets and the layer for held changes that a configuration asks for.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sbx_config::{Placeholders, Resolver, SecretResolver, SecretSource};
use sbx_detect::git::enclosing_work_tree;
use sbx_exec::Error;
use sbx_policy::Origin;

use crate::context::Context;
use crate::options::Purpose;
use crate::roots;

pub(crate) struct StoredState<'a> {
    pub(crate) context: &'a Context,
    pub(crate) purpose: Purpose,
}

impl Resolver for StoredState<'_> {
    fn secret(
        &self,
        project: &Path,
        source: &SecretSource,
        origin: &Origin,
    ) -> Result<OsString, Error> {
        if self.purpose != Purpose::Run {
            return Placeholders.secret(project, source, origin);
        }
        fetch(self.context, project, (source, origin), false)
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.context.env.get(name)
    }

    #[cfg(target_os = "linux")]
    fn cow_layer(&self, project: &Path) -> Result<PathBuf, Error> {
        if self.purpose != Purpose::Run {
            return Ok(crate::held::store(self.context));
        }
        Ok(crate::held::pending(self.context, project)?.layer())
    }

    /// The engines of this system refuse any layer.
    #[cfg(not(target_os = "linux"))]
    fn cow_layer(&self, _: &Path) -> Result<PathBuf, Error> {
        Ok(self.context.dirs.data.clone())
    }
}

/// The value of a source. It `is_unattended` while a sandbox runs.
pub(crate) fn fetch(
    context: &Context,
    project: &Path,
    (source, origin): (&SecretSource, &Origin),
    is_unattended: bool,
) -> Result<OsString, Error> {
    let env = match source {
        SecretSource::Command(_) => {
            // With a workspace, the caller may stand in another project.
            let own = enclosing_work_tree(&context.cwd, &context.user.home);
            &context.env.outside(project).outside(own.unwrap_or(project))
        }
        _ => &context.env,
    };
    let variables: Vec<_> = env.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let store = |name: &str| roots::stored_secret(context, name);
    SecretResolver::new(project, &variables)
        .unattended(is_unattended)
        .resolve(source, origin, store)
}
