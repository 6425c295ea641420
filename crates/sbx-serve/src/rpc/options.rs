//! What a sandbox is opened with: the keys of a configuration file, and where to find the project.

use std::borrow::Cow;
use std::path::PathBuf;

use sbx_config::{Input, KEYS, Setting};
use sbx_project::ConfigFiles;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::fault::Fault;

const SOURCE_KEYS: [&str; 7] =
    ["project", "temporary", "workspace", "instance", "sandbox", "config", "no_config"];

/// Of each stream. A program wants all of it, where a person wants the ends.
const MAX_OUTPUT: u64 = 64 << 20;

/// Every option of `sbx run`, named and written as in a configuration file.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Options {
    /// The project [default: the enclosing git work tree, else the current directory]
    #[schemars(extend("format" = "path"))]
    project: Option<PathBuf>,
    /// Use an empty folder as the project, and remove it at the end
    temporary: Option<bool>,
    /// Use a named workspace as the project
    workspace: Option<String>,
    /// Use the instance that `sbx start` has started, and leave it running; it takes no other option
    instance: Option<String>,
    /// Use a named sandbox from the configuration
    sandbox: Option<String>,
    /// Read this TOML or Visor YAML file in place of the project's sbx.toml, and trust it
    #[schemars(extend("format" = "path"))]
    config: Option<PathBuf>,
    /// Ignore every configuration file
    no_config: Option<bool>,
    #[serde(flatten)]
    policy: PolicyOptions,
}

/// The keys of a configuration file.
#[derive(Default, Deserialize)]
pub(super) struct PolicyOptions(Map<String, Value>);

/// Where a sandbox comes from.
pub(super) enum Source {
    Project(sbx_project::Options),
    /// The folder is still to be made.
    Temporary(sbx_project::Options),
    Instance(String),
}

impl Options {
    pub(super) fn source(self) -> Result<Source, Fault> {
        let Self {
            project: dir,
            temporary,
            workspace,
            instance,
            sandbox,
            config,
            no_config,
            policy,
        } = self;
        let (is_temporary, ignores_files) = (temporary == Some(true), no_config == Some(true));
        let places = [dir.is_some(), is_temporary, workspace.is_some(), instance.is_some()];
        if places.into_iter().filter(|is_given| *is_given).count() > 1 {
            let message = "project, temporary, workspace and instance exclude each other";
            return Err(Fault::invalid(message, "give one of them"));
        }
        let files = match (config, ignores_files) {
            (Some(_), true) => {
                return Err(Fault::invalid("config is given with no_config", "give one of them"));
            }
            (Some(file), false) => ConfigFiles::UserAnd(file),
            (None, true) => ConfigFiles::None,
            (None, false) if is_temporary => ConfigFiles::User,
            (None, false) => ConfigFiles::UserAndProject,
        };
        let flags = sbx_config::settings_from_json(&policy.0, &SOURCE_KEYS)?;
        if let Some(name) = instance {
            if !flags.is_empty()
                || sandbox.is_some()
                || !matches!(files, ConfigFiles::UserAndProject)
            {
                let message = "an instance keeps the options that it was started with";
                return Err(Fault::invalid(message, "give them to `sbx start`"));
            }
            return Ok(Source::Instance(name));
        }
        let mut defaults = vec![Setting::MaxOutput(MAX_OUTPUT)];
        // No later run could use them.
        defaults.extend(is_temporary.then_some(Setting::FreshCaches(true)));
        let options = sbx_project::Options { dir, workspace, sandbox, files, flags, defaults };
        Ok(if is_temporary { Source::Temporary(options) } else { Source::Project(options) })
    }
}

impl PolicyOptions {
    pub(super) fn settings(&self) -> Result<Vec<Setting>, Fault> {
        Ok(sbx_config::settings_from_json(&self.0, &[])?)
    }
}

impl JsonSchema for PolicyOptions {
    fn schema_name() -> Cow<'static, str> {
        "PolicyOptions".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let mut file: Value = sbx_config::json_schema().parse().unwrap_or_default();
        let mut keys = file["definitions"].take();
        for key in KEYS.iter().filter(|key| key.input == Input::Path) {
            keys[key.name]["format"] = "path".into();
        }
        let limit = "Limit what is kept of each stream of a command's output [default: 64m]";
        keys["max_output"]["description"] = limit.into();
        let description = "The keys of a configuration file.";
        let schema = json!({"type": "object", "description": description, "properties": keys});
        schema.try_into().unwrap_or_default()
    }
}
