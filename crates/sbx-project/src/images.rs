//! Finding, building and pulling images.

use std::time::Duration;

use sbx_exec::{Error, ErrorKind, Network, Policy, Sandbox};
use sbx_policy::EngineChoice;
use sbx_rootfs::{Image, Install, Recipe};

use crate::context::Context;
use crate::logins;
use crate::overlays::{self, Upper};

/// The image that is built when it is first named.
pub const ALPINE: &str = "alpine";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How much of apk's output goes into an error.
const LAST_LINES: usize = 12;

/// An error of the image store, as any other of sbx's.
pub fn from_rootfs(error: sbx_rootfs::Error) -> Error {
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
        return Ok(context.images().open(name).is_ok().then_some(name));
    }
    if is_reference(name) && !cfg!(target_os = "linux") {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("the container image {name:?} needs Linux"),
            "add --engine docker or --engine podman",
        ));
    }
    Ok(Some(name))
}

/// Alpine, from the mirror and at the version that the caller's variables pin.
pub fn alpine_recipe(context: &Context) -> Recipe {
    let pinned = |name| context.env.get(name).filter(|value| !value.is_empty());
    let mut recipe = Recipe::alpine();
    if let Some(mirror) = pinned("SBX_ALPINE_MIRROR") {
        recipe = recipe.mirror(mirror.to_string_lossy());
    }
    if let Some(version) = pinned("SBX_ALPINE_VERSION") {
        recipe = recipe.version(version.to_string_lossy());
    }
    recipe
}

/// Whether `name` can only mean an image in a registry.
fn is_reference(name: &str) -> bool {
    name.contains([':', '/'])
}

/// The container image `reference`, with the login that Docker's settings hold for its registry.
pub fn registry_recipe(context: &Context, reference: &str) -> Recipe {
    let recipe = Recipe::from_registry(reference);
    match recipe.registry().map_or(Ok(None), |registry| logins::find(context, &registry)) {
        Ok(Some((username, password))) => recipe.login(username, password),
        Ok(None) => recipe,
        Err(cause) => {
            context.notice(&format!("{cause}, so the image is pulled without a login"));
            recipe
        }
    }
}

/// Whether this failure to open `name` calls for building or pulling it.
pub(crate) fn needs_build(name: &str, error: &sbx_rootfs::Error) -> bool {
    (name == ALPINE || is_reference(name)) && error.kind() == sbx_rootfs::ErrorKind::NotFound
}

/// Opens an image. If there is none, `alpine` is first built and a reference pulled.
pub fn open(context: &Context, name: &str, engines: &[EngineChoice]) -> Result<Image, Error> {
    match context.images().open(name) {
        Err(error) if needs_build(name, &error) => {
            let (action, recipe) = match name {
                ALPINE => ("building", alpine_recipe(context)),
                reference => ("pulling", registry_recipe(context, reference)),
            };
            if name == ALPINE || recipe.registry().is_some() {
                context.notice(&format!("{action} the image {name:?}, which happens only once"));
            }
            let built = context.images().ensure(
                name,
                &recipe,
                |it| install(it, engines),
                |it| context.observer.progress(Some(it)),
            );
            finish_build(context, built, engines)
        }
        opened => opened.map_err(from_rootfs),
    }
}

/// Builds an image, with the first of `engines` that can run apk.
pub fn build(
    context: &Context,
    name: &str,
    recipe: &Recipe,
    engines: &[EngineChoice],
) -> Result<Image, Error> {
    let built = context.images().build(
        name,
        recipe,
        |it| install(it, engines),
        |it| context.observer.progress(Some(it)),
    );
    finish_build(context, built, engines)
}

/// Finds out now whether overlays work, which spares the first run a launch.
fn finish_build(
    context: &Context,
    built: Result<Image, sbx_rootfs::Error>,
    engines: &[EngineChoice],
) -> Result<Image, Error> {
    context.observer.progress(None);
    let image = built.map_err(from_rootfs)?;
    overlays::are_usable(context, &image, engines, Upper::Disk);
    Ok(image)
}

fn install(install: &Install<'_>, engines: &[EngineChoice]) -> Result<(), String> {
    let run = || {
        // Beside the root, since any folder in it could be a link.
        let project = tempfile::tempdir_in(install.root().parent().unwrap_or(install.root()));
        let project = project.map_err(|cause| {
            Error::new(ErrorKind::Setup, cause.to_string(), "check the disk's free space")
        })?;
        let builder = Policy::builder(project.path())
            .writable_root(install.root())
            .engines(engines.iter().copied())
            .network(Network::Host)
            .allow_nested(true)
            .default_env(false)
            .timeout(INSTALL_TIMEOUT);
        let builder =
            install.env().iter().fold(builder, |builder, (name, value)| builder.env(name, value));
        let argv = install.argv_as_root();
        Sandbox::new(builder.build()?)?.command(argv[0]).args(&argv[1..]).output()
    };
    let outcome = run().map_err(|error| error.to_string())?;
    if outcome.success() {
        return Ok(());
    }
    let said = [outcome.stdout(), outcome.stderr()].map(String::from_utf8_lossy);
    let lines: Vec<_> = said.iter().flat_map(|text| text.lines()).collect();
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    Err(format!("apk ended with status {}: {last}", outcome.exit_code()))
}
