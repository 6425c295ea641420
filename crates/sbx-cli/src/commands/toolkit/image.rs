//! `sbx image`.

use std::path::PathBuf;
use std::str::FromStr;

use sbx_config::Setting;
use sbx_config::parse_size;
use sbx_exec::Error;
use sbx_policy::EngineChoice;
use sbx_project::images::{self, from_rootfs};
use sbx_project::{ConfigFiles, Context};
use sbx_rootfs::{Image, Recipe, Tier};
use serde_json::{Value, json};

use super::table;
use crate::output;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum ImageCommand {
    /// Build an image from Alpine, or from a root, an OCI layout or the output of `docker save`
    Build(Build),
    /// Pull a container image from its registry, or bring it up to date
    Pull {
        /// Such as python:3.13 or registry.example/owner/name@sha256:DIGEST
        reference: String,
        /// The image's name [default: the reference]
        name: Option<String>,
        /// Refuse an image that is larger, packed or unpacked [default: 16g]
        #[arg(long, value_name = "SIZE", value_parser = parse_size)]
        max_size: Option<u64>,
        /// Print the image as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the images
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Remove an image; workspaces that use it keep working
    Rm {
        /// The image
        name: String,
    },
}

#[derive(clap::Args)]
pub(crate) struct Build {
    /// The image's name
    #[arg(default_value = images::ALPINE)]
    name: String,
    /// The Alpine mirror [default: SBX_ALPINE_MIRROR, else Alpine's own]
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// A branch or release, such as 3.24 or 3.24.2 [default: SBX_ALPINE_VERSION, else the latest]
    #[arg(long, value_name = "VERSION")]
    alpine_version: Option<String>,
    /// Take the root or the container image from a tarball or folder
    #[arg(long, value_name = "TARBALL_OR_DIR", conflicts_with_all = ["mirror", "alpine_version"])]
    from: Option<PathBuf>,
    /// Install nothing, bash and Python, or also git and Node [default: 2; with --from, 0]
    #[arg(long, value_name = "0|1|2", value_parser = Tier::from_str)]
    tier: Option<Tier>,
    /// Also install this package
    #[arg(long, value_name = "PACKAGE")]
    package: Vec<String>,
    /// Refuse a source that is larger, packed or unpacked [default: 16g]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// The engines in which to try running apk, in order [default: auto]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = EngineChoice::from_str)]
    engine: Vec<EngineChoice>,
}

impl ImageCommand {
    pub(super) fn execute(self, context: &Context) -> Result<(), Error> {
        match self {
            Self::Build(build) => build.execute(context),
            Self::Pull { reference, name, max_size, json } => {
                let recipe = images::registry_recipe(context, &reference);
                let recipe = max_size.into_iter().fold(recipe, Recipe::max_size);
                let name = name.unwrap_or(reference);
                let image = images::build(context, &name, &recipe, &engines(context, Vec::new())?)?;
                announce("pulled", &image);
                if json { output::document(describe(context, &name)) } else { Ok(()) }
            }
            Self::List { json } => {
                let names = context.images().list().map_err(from_rootfs)?;
                let entries: Vec<_> = names.iter().map(|name| describe(context, name)).collect();
                table::print(
                    "images",
                    &entries,
                    &["name", "tier", "size_bytes", "created", "source"],
                    json,
                )
            }
            Self::Rm { name } => context.images().remove(&name).map_err(from_rootfs),
        }
    }
}

impl Build {
    fn execute(self, context: &Context) -> Result<(), Error> {
        let mut recipe =
            self.from.map_or_else(|| images::alpine_recipe(context), Recipe::from_path);
        recipe = self.mirror.into_iter().fold(recipe, Recipe::mirror);
        recipe = self.alpine_version.into_iter().fold(recipe, Recipe::version);
        recipe = self.tier.into_iter().fold(recipe, Recipe::tier);
        recipe = self.package.into_iter().fold(recipe, Recipe::package);
        recipe = self.max_size.into_iter().fold(recipe, Recipe::max_size);
        let image = images::build(context, &self.name, &recipe, &engines(context, self.engine)?)?;
        announce("built", &image);
        Ok(())
    }
}

fn announce(verb: &str, image: &Image) {
    let (name, size) = (image.name(), output::human_bytes(image.size()));
    output::say(&format!("{verb} the image {name:?} ({size}); try `sbx shell --image {name}`"));
}

/// The engines of the flag, else of `SBX_ENGINE`. The configured ones may not run images at all.
fn engines(context: &Context, flag: Vec<EngineChoice>) -> Result<Vec<EngineChoice>, Error> {
    let flag = (!flag.is_empty()).then_some(Setting::Engine(flag));
    let config = context.sources(&context.cwd, &ConfigFiles::None).flags(flag).load()?;
    Ok(config.select(None)?.preview()?.engines().to_vec())
}

fn describe(context: &Context, name: &str) -> Value {
    match context.images().open(name) {
        Ok(image) => json!({
            "name": name,
            "generation": image.generation().as_str(),
            "created": output::time(image.created()),
            "source": image.source(),
            "sha256": image.sha256(),
            "alpine_version": image.alpine_version(),
            "tier": image.tier(),
            "packages": image.packages(),
            "size_bytes": image.size(),
        }),
        Err(error) => table::damaged(name, &from_rootfs(error)),
    }
}
