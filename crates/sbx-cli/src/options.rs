//! The flags that describe a sandbox.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use sbx_config::{Flag, Input, KEYS, Key, Setting, Shape};
use sbx_exec::Error;
use sbx_project::{ConfigFiles, Options, Project};

use crate::{observer, telemetry};

#[derive(clap::Args)]
pub(crate) struct SandboxOptions {
    #[command(flatten)]
    pub(crate) source: SourceOptions,
    #[command(flatten)]
    pub(crate) policy: PolicyOptions,
}

impl SandboxOptions {
    pub(crate) fn parse(&self) -> Result<Options, Error> {
        let source = &self.source;
        Ok(Options {
            dir: source.dir.clone(),
            workspace: source.workspace.clone(),
            sandbox: source.sandbox.clone(),
            files: config_files(source.config.clone(), source.no_config),
            flags: self.policy.settings()?,
            defaults: Vec::new(),
        })
    }

    pub(crate) fn open(&self) -> Result<Project, Error> {
        self.open_with(Vec::new())
    }

    /// `defaults` give way to every other setting.
    pub(crate) fn open_with(&self, defaults: Vec<Setting>) -> Result<Project, Error> {
        let context = observer::context()?;
        let options = Options { defaults, ..self.parse()? };
        let project = Project::open(context, &options)?;
        if project.config().is_visor() {
            telemetry::use_visor_names();
        }
        Ok(project)
    }
}

/// What `--config` and `--no-config` ask for.
pub(crate) fn config_files(config: Option<PathBuf>, no_config: bool) -> ConfigFiles {
    match config {
        _ if no_config => ConfigFiles::None,
        Some(file) => ConfigFiles::UserAnd(file),
        None => ConfigFiles::UserAndProject,
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Project")]
pub(crate) struct SourceOptions {
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    pub(crate) dir: Option<PathBuf>,
    /// Use a named workspace as the project
    #[arg(short, long, value_name = "NAME", conflicts_with = "dir")]
    pub(crate) workspace: Option<String>,
    /// Use a named sandbox from the configuration
    #[arg(short, long, value_name = "NAME")]
    pub(crate) sandbox: Option<String>,
    /// Read this TOML or Visor YAML file in place of the project's sbx.toml, and trust it
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Ignore every configuration file
    #[arg(long, conflicts_with = "config")]
    pub(crate) no_config: bool,
}

/// The flags of `sbx_config`'s options. An error waits here if clap must not repeat the value.
pub(crate) struct PolicyOptions(Vec<Result<Setting, Error>>);

impl PolicyOptions {
    pub(crate) fn settings(&self) -> Result<Vec<Setting>, Error> {
        self.0.iter().cloned().collect()
    }
}

fn arg(key: &'static Key) -> Option<Arg> {
    let arg = Arg::new(key.name).help(key.help).help_heading(key.heading);
    let arg = arg.long(&*key.name.replace('_', "-").leak());
    let arg = match key.flag {
        Flag::FileOnly => return None,
        Flag::Switch => return Some(arg.action(ArgAction::SetTrue)),
        Flag::Commas(name) => arg.value_name(name).value_delimiter(','),
        Flag::Short(letter, name) => arg.value_name(name).short(letter),
        Flag::Value(name) => arg.value_name(name),
    };
    let repeats = key.shape != Shape::One || matches!(key.flag, Flag::Commas(_));
    let hint = if key.input == Input::Path { ValueHint::AnyPath } else { ValueHint::Unknown };
    let parser = OsStringValueParser::new().try_map(|word| match (key.parse_flag)(&word) {
        Err(error) if key.input != Input::Confidential => Err(error),
        parsed => Ok(parsed),
    });
    Some(
        arg.action(if repeats { ArgAction::Append } else { ArgAction::Set })
            .value_parser(parser)
            .value_hint(hint)
            .allow_hyphen_values(key.input == Input::Number),
    )
}

impl clap::Args for PolicyOptions {
    fn augment_args(command: Command) -> Command {
        command.args_override_self(true).args(KEYS.iter().filter_map(arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for PolicyOptions {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Vec::new();
        for &Key { name, flag, shape, parse_flag, .. } in KEYS {
            match flag {
                Flag::FileOnly => {}
                Flag::Switch => {
                    settings.extend(matches.get_flag(name).then(|| parse_flag("true".as_ref())));
                }
                Flag::Commas(_) if shape == Shape::One => {
                    let words = matches.get_raw(name).map(Vec::from_iter);
                    settings.extend(words.map(|words| parse_flag(&words.join(OsStr::new(",")))));
                }
                _ => settings.extend(matches.get_many(name).into_iter().flatten().cloned()),
            }
        }
        Ok(Self(settings))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}
