//! Workspaces and golden images.

use std::path::PathBuf;

use sbx_config::{Selection, Sources};
use sbx_exec::Error;
use sbx_policy::PolicyBuilder;
use sbx_rootfs::ImageStore;
use sbx_workspace::{OpenWorkspace, SecretStore, WorkspaceStore};

use crate::assemble::Purpose;
use crate::context::Context;

pub(crate) fn images(context: &Context) -> ImageStore {
    ImageStore::new(context.dirs.data.join("images"))
}

pub(crate) fn workspaces(context: &Context) -> WorkspaceStore {
    WorkspaceStore::new(context.dirs.data.join("workspaces"), images(context))
}

pub(crate) fn secrets(context: &Context) -> SecretStore {
    SecretStore::new(context.dirs.data.join("secrets"))
        .key(context.env.get("SBX_SECRET_KEY").and_then(|key| key.to_str()))
}

#[derive(Default)]
pub(super) struct Roots {
    workspace: Option<OpenWorkspace>,
}

impl Roots {
    pub(super) fn open(context: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        Ok(Self { workspace: workspace.map(|name| workspaces(context).open(name)).transpose()? })
    }

    pub(super) fn workspace_files(&self) -> Option<PathBuf> {
        self.workspace.as_ref().map(|open| open.workspace().files())
    }

    pub(super) fn add_policy(&self, sources: Sources) -> Sources {
        match self.workspace.as_ref().map(OpenWorkspace::workspace) {
            Some(workspace) => {
                sources.stored(format!("workspace {}", workspace.name()), workspace.policy())
            }
            None => sources,
        }
    }

    pub(super) fn apply(
        &mut self,
        _: &Context,
        _: &Selection<'_>,
        mut builder: PolicyBuilder,
        _: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        if let Some(open) = &self.workspace {
            builder = builder.workspace(open.workspace().tmp(), open.workspace().layers());
            builder =
                open.image().into_iter().fold(builder, |builder, image| builder.root(image.root()));
        }
        Ok(builder)
    }
}
