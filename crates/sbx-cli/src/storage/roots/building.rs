//! Building an image: the recipe's defaults, and the sandbox for apk.

use std::time::Duration;

use sbx_exec::{Error, ErrorKind, Network, Policy, Sandbox};
use sbx_policy::EngineChoice;
use sbx_rootfs::{Image, Install, Recipe};

use super::overlays::{self, Upper};
use super::progress::ProgressLine;
use super::{from_rootfs, images};
use crate::context::Context;
use crate::output;

/// The image that is built when it is first named.
pub(crate) const ALPINE: &str = "alpine";
const INSTALL_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// How much of apk's output goes into an error.
const LAST_LINES: usize = 12;

/// Alpine, from the mirror and at the version that the caller's variables pin.
pub(crate) fn alpine_recipe(context: &Context) -> Recipe {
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

/// Whether this failure to open `name` calls for building it.
pub(super) fn is_due(name: &str, error: &sbx_rootfs::Error) -> bool {
    name == ALPINE && error.kind() == sbx_rootfs::ErrorKind::NotFound
}

/// Opens an image, and builds `alpine` first if there is none.
pub(crate) fn open(
    context: &Context,
    name: &str,
    engines: &[EngineChoice],
) -> Result<Image, Error> {
    match images(context).open(name) {
        Err(error) if is_due(name, &error) => {
            output::say("building the image \"alpine\", which happens only once");
            let (recipe, line) = (alpine_recipe(context), ProgressLine::default());
            let built = images(context).ensure(
                name,
                &recipe,
                |it| install(it, engines),
                |it| line.show(it),
            );
            settle(context, built, engines)
        }
        opened => opened.map_err(from_rootfs),
    }
}

pub(crate) fn build(
    context: &Context,
    name: &str,
    recipe: &Recipe,
    engines: &[EngineChoice],
) -> Result<Image, Error> {
    let line = ProgressLine::default();
    let built = images(context).build(name, recipe, |it| install(it, engines), |it| line.show(it));
    settle(context, built, engines)
}

/// Finds out now whether overlays work, which spares the first run a launch.
fn settle(
    context: &Context,
    built: Result<Image, sbx_rootfs::Error>,
    engines: &[EngineChoice],
) -> Result<Image, Error> {
    let image = built.map_err(from_rootfs)?;
    overlays::work(context, &image, engines, Upper::Disk);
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
