//! Giving a policy the folders of its workspace and golden image.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use sbx_config::Sources;
use sbx_exec::{Error, ErrorKind, Policy};
use sbx_policy::{ImageSettings, PolicyBuilder, User};
use sbx_rootfs::Image;
use sbx_workspace::OpenWorkspace;

use crate::accounts;
use crate::context::Context;
use crate::images::{self, from_rootfs, golden_name};
use crate::options::{ConfigFiles, Purpose};
use crate::overlays::{self, Upper};
use crate::scratch::Scratch;

/// What is held here cannot be removed by another process.
#[derive(Default)]
pub(crate) struct Roots {
    workspace: Option<Arc<OpenWorkspace>>,
    image: Option<Image>,
    scratch: Option<Scratch>,
}

/// The value of `store:NAME`.
pub(crate) fn stored_secret(context: &Context, name: &str) -> Result<OsString, Error> {
    Ok(OsString::from_vec(context.secrets().get(name)?.expose().to_vec()))
}

impl Roots {
    pub(crate) fn open(context: &Context, workspace: Option<&str>) -> Result<Self, Error> {
        let workspace = workspace.map(|name| context.workspaces().open(name)).transpose()?;
        Ok(Self { workspace: workspace.map(Arc::new), ..Self::default() })
    }

    pub(crate) fn is_workspace(&self) -> bool {
        self.workspace.is_some()
    }

    /// Only the workspace is shared.
    pub(crate) fn for_another_sandbox(&self) -> Self {
        Self { workspace: self.workspace.clone(), ..Self::default() }
    }

    /// The sources for the workspace's files, with its stored policy.
    pub(crate) fn workspace_sources(
        &self,
        context: &Context,
        files: &ConfigFiles,
    ) -> Option<Sources> {
        let workspace = self.workspace.as_ref()?.workspace();
        let sources = context.sources(&workspace.files(), files);
        Some(sources.stored(format!("workspace {}", workspace.name()), workspace.policy()))
    }

    pub(crate) fn check_cow(&self) -> Result<(), Error> {
        let Some(open) = &self.workspace else { return Ok(()) };
        Err(Error::new(
            ErrorKind::Invalid,
            format!("--cow does not apply to the workspace {:?}", open.workspace().name()),
            "leave it out, or use a folder of your own as the project with -C",
        ))
    }

    pub(crate) fn apply(
        &mut self,
        context: &Context,
        policy: Policy,
        purpose: Purpose,
    ) -> Result<Policy, Error> {
        match (&self.workspace, golden_name(context, &policy)?) {
            (Some(open), image) => in_workspace(context, open, image, &policy, purpose)?.build(),
            (None, Some(image)) => self.disposable(context, image, &policy, purpose)?.build(),
            (None, None) => Ok(policy),
        }
    }

    /// The image under a layer that ends with the run.
    fn disposable(
        &mut self,
        context: &Context,
        name: &str,
        policy: &Policy,
        purpose: Purpose,
    ) -> Result<PolicyBuilder, Error> {
        let builder = policy.to_builder();
        let image = match context.images().open(name) {
            Ok(image) => image,
            Err(error) if !images::needs_build(name, &error) => return Err(from_rootfs(error)),
            Err(_) if purpose == Purpose::Run => images::open(context, name, policy.engines())?,
            Err(_) => {
                context.notice("the first run will get the image; an empty folder stands for it");
                let mut settings = ImageSettings::default();
                settings.user = policy.user().map(|name| User::new(0, 0, name, "/"));
                let builder = builder.image_settings(settings);
                return Ok(builder.root(self.scratch.insert(Scratch::new(context)?).path()));
            }
        };
        let image = self.image.insert(image);
        let builder = builder.image_settings(settings(image, policy, Vec::new())?);
        if purpose != Purpose::Run
            || overlays::are_usable(context, image, policy.engines(), Upper::Memory)
        {
            return Ok(builder.root(image.root()));
        }
        context.notice(
            "overlays do not work here, so the image is copied for each run; a workspace copies it once",
        );
        let copy = self.scratch.insert(Scratch::new(context)?).path().join("root");
        image.copy_root(&copy).map_err(from_rootfs)?;
        Ok(builder.writable_root(copy))
    }
}

/// What `image` brings. Accounts may have been added in the layers `above` it.
fn settings(
    image: &Image,
    policy: &Policy,
    mut above: Vec<PathBuf>,
) -> Result<ImageSettings, Error> {
    above.push(image.root().to_owned());
    let mut settings = ImageSettings::default();
    settings.env = image.env().map(|(name, value)| (name.into(), value.into())).collect();
    settings.working_dir = image.working_dir().map(Into::into);
    let user = policy.user().or(image.user());
    settings.user = user.map(|wanted| accounts::find(wanted, &above)).transpose()?;
    settings.owners = policy.maps_users().then(|| image.owners()).flatten();
    Ok(settings)
}

fn in_workspace(
    context: &Context,
    open: &OpenWorkspace,
    named_image: Option<&str>,
    policy: &Policy,
    purpose: Purpose,
) -> Result<PolicyBuilder, Error> {
    let (workspace, name) = (open.workspace(), open.workspace().name());
    let mut builder = policy.to_builder().workspace(workspace.tmp(), workspace.layers());
    for (store, layers) in open.frozen_layers() {
        builder = builder.frozen_layers(store, layers.clone());
    }
    // Its layer is only valid over the generation that it was made on.
    if let Some(other) = named_image.filter(|it| Some(*it) != workspace.image()) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("the workspace {name:?} is not on the image {other:?}"),
            format!("move it there with `sbx workspace set {name} --image {other}`"),
        ));
    }
    let Some(image) = open.image().filter(|_| !policy.names_container()) else {
        return Ok(builder);
    };
    let store = workspace.layers().join("root");
    let frozen = open.frozen_layers().iter().find(|(it, _)| *it == store).map(|(_, layers)| layers);
    let above = match open.has_private_root() {
        true => vec![open.private_root()?],
        false => {
            [store.join("upper")].iter().chain(frozen.into_iter().flatten()).cloned().collect()
        }
    };
    let builder = builder.image_settings(settings(image, policy, above)?);
    if !open.has_private_root() {
        // What a layer holds would be missing from a copy.
        let has_layer = frozen.is_some()
            || store.join("work/work").exists()
                && std::fs::read_dir(store.join("upper"))
                    .is_ok_and(|mut entries| entries.next().is_some());
        if purpose != Purpose::Run
            || has_layer
            || overlays::are_usable(context, image, policy.engines(), Upper::Disk)
        {
            return Ok(builder.root(image.root()));
        }
        context
            .notice("overlays do not work here, so the workspace gets its own copy of the image");
    }
    Ok(builder.writable_root(open.private_root()?))
}
