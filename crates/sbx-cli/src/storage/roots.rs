//! Workspaces and golden images.

pub(crate) mod building;
mod overlays;
mod progress;
mod scratch;

use std::path::PathBuf;

use sbx_config::{Selection, Sources};
use sbx_exec::{Error, ErrorKind, Policy};
use sbx_policy::{EngineChoice, PolicyBuilder};
use sbx_rootfs::{Image, ImageStore};
use sbx_workspace::{OpenWorkspace, SecretStore, WorkspaceStore};

use crate::assemble::Purpose;
use crate::context::Context;
use crate::output;
use overlays::Upper;
use scratch::Scratch;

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

pub(crate) fn from_rootfs(error: sbx_rootfs::Error) -> Error {
    let kind = match error.kind() {
        sbx_rootfs::ErrorKind::Invalid => ErrorKind::Invalid,
        sbx_rootfs::ErrorKind::NotFound => ErrorKind::MissingPath,
        _ => ErrorKind::Setup,
    };
    Error::new(kind, error.message(), error.hint())
}

/// The policy's image, unless it is a reference for docker or podman.
pub(crate) fn golden_name<'p>(
    context: &Context,
    policy: &'p Policy,
) -> Result<Option<&'p str>, Error> {
    let Some(name) = policy.image().filter(|_| !policy.names_container()) else { return Ok(None) };
    let is_oci =
        |choice: &EngineChoice| matches!(choice, EngineChoice::Named(it) if it.capabilities().oci);
    if policy.engines().iter().any(is_oci) {
        return Ok(images(context).open(name).is_ok().then_some(name));
    }
    if name.contains([':', '/']) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{name:?} is not the name of a golden image"),
            "for a container image add --engine docker or --engine podman; else see `sbx image list`",
        ));
    }
    Ok(Some(name))
}

#[derive(Default)]
pub(super) struct Roots {
    workspace: Option<OpenWorkspace>,
    image: Option<Image>,
    scratch: Option<Scratch>,
}

impl Roots {
    pub(super) fn open(context: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        let workspace = workspace.map(|name| workspaces(context).open(name)).transpose()?;
        Ok(Self { workspace, ..Self::default() })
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
        context: &Context,
        selection: &Selection<'_>,
        builder: PolicyBuilder,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        if self.workspace.is_none() && selection.image().is_none() {
            return Ok(builder);
        }
        let policy = builder.clone().build()?;
        match (&self.workspace, golden_name(context, &policy)?) {
            (Some(open), _) if selection.cow() => Err(Error::new(
                ErrorKind::Invalid,
                format!("--cow does not apply to the workspace {:?}", open.workspace().name()),
                "leave it out, or use a folder of your own as the project with -C",
            )),
            (Some(open), _) => in_workspace(context, open, &policy, builder, purpose),
            (None, Some(name)) => self.disposable(context, name, &policy, builder, purpose),
            (None, None) => Ok(builder),
        }
    }

    /// The image under a layer that ends with the run.
    fn disposable(
        &mut self,
        context: &Context,
        name: &str,
        policy: &Policy,
        builder: PolicyBuilder,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        let image = match images(context).open(name) {
            Ok(image) => image,
            Err(error) if !building::is_due(name, &error) => return Err(from_rootfs(error)),
            Err(_) if purpose == Purpose::Run => building::open(context, name, policy.engines())?,
            Err(_) => {
                output::say("the first run will build the image; an empty folder stands for it");
                return Ok(builder.root(self.scratch.insert(Scratch::new(context)?).path()));
            }
        };
        let image = self.image.insert(image);
        if purpose != Purpose::Run
            || overlays::work(context, image, policy.engines(), Upper::Memory)
        {
            return Ok(builder.root(image.root()));
        }
        output::say(
            "overlays do not work here, so the image is copied for each run; a workspace copies it once",
        );
        let copy = self.scratch.insert(Scratch::new(context)?).path().join("root");
        image.copy_root(&copy).map_err(from_rootfs)?;
        Ok(builder.writable_root(copy))
    }
}

fn in_workspace(
    context: &Context,
    open: &OpenWorkspace,
    policy: &Policy,
    builder: PolicyBuilder,
    purpose: Purpose,
) -> Result<PolicyBuilder, Error> {
    let (workspace, name) = (open.workspace(), open.workspace().name());
    let builder = builder.workspace(workspace.tmp(), workspace.layers());
    // Its layer is only valid over the generation that it was made on.
    if let Some(other) = golden_name(context, policy)?.filter(|it| Some(*it) != workspace.image()) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("the workspace {name:?} is not on the image {other:?}"),
            format!("move it there with `sbx workspace set {name} --image {other}`"),
        ));
    }
    let Some(image) = open.image().filter(|_| !policy.names_container()) else {
        return Ok(builder);
    };
    if !open.has_private_root() {
        // What a layer holds would be missing from a copy.
        let has_layer = workspace.layers().join("root/work/work").exists()
            && std::fs::read_dir(workspace.layers().join("root/upper"))
                .is_ok_and(|mut entries| entries.next().is_some());
        if purpose != Purpose::Run
            || has_layer
            || overlays::work(context, image, policy.engines(), Upper::Disk)
        {
            return Ok(builder.root(image.root()));
        }
        output::say("overlays do not work here, so the workspace gets its own copy of the image");
    }
    Ok(builder.writable_root(open.private_root()?))
}
