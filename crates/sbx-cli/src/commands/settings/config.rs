//! `sbx config`.

use std::path::PathBuf;

use sbx_config::{PROJECT_FILE, Shown};
use sbx_exec::Error;
use serde_json::{Value, json};

use crate::observer;
use crate::options::SandboxOptions;
use crate::output;

/// One long value does not push every origin off the screen.
const WIDEST_COLUMN: usize = 56;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(crate) enum Config {
    /// Print each value that is set, and where
    Show(View),
    /// Print the values of one key, one a line; the exit status is 1 if it is not set
    Get {
        /// A key such as timeout, or one variable as env.NAME
        key: String,
        #[command(flatten)]
        view: View,
    },
    /// Change one key in your config.toml, or in another file
    Set(Set),
    /// Print a JSON Schema of the file, for editors
    Schema,
}

#[derive(clap::Args)]
pub(crate) struct View {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: SandboxOptions,
}

#[derive(clap::Args)]
pub(crate) struct Set {
    /// A key such as timeout, env.RUST_LOG or sandbox.dev.allow_host
    key: String,
    /// The value, or each item of a list
    #[arg(value_name = "VALUE", required_unless_present = "unset", allow_negative_numbers = true)]
    values: Vec<String>,
    /// Remove the key
    #[arg(long, conflicts_with = "values")]
    unset: bool,
    /// Change the project's sbx.toml
    #[arg(long)]
    project: bool,
    /// Change the sbx.toml of this project
    #[arg(short = 'C', long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Change this TOML file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["project", "dir"])]
    config: Option<PathBuf>,
}

impl Config {
    pub(super) fn execute(self) -> Result<i32, Error> {
        match self {
            Self::Show(view) => output::documented(view.json, view.print(None)),
            Self::Get { key, view } => output::documented(view.json, view.print(Some(&key))),
            Self::Set(set) => set.execute(),
            Self::Schema => {
                output::print(format!("{}\n", sbx_config::json_schema().trim_end())).map(|()| 0)
            }
        }
    }
}

impl View {
    fn print(&self, key: Option<&str>) -> Result<i32, Error> {
        let project = self.options.open()?;
        let selection = project.selection()?;
        let values = key.map_or_else(|| Ok(selection.show()), |key| selection.get(key))?;
        if self.json {
            let entry = |shown: &Shown| {
                let origin = shown.origin.to_string();
                json!({"key": shown.key, "value": shown.value, "origin": origin})
            };
            let document = json!({
                "version": 1,
                "sandbox": selection.name(),
                "sandboxes": project.config().sandboxes(),
                "values": values.iter().map(entry).collect::<Value>(),
            });
            output::print(format!("{document:#}\n"))?;
        } else if key.is_some() {
            let lines = values.iter().map(|shown| format!("{}\n", shown.value));
            output::print(lines.collect::<String>())?;
        } else if values.is_empty() {
            output::say("nothing is set; `sbx explain` shows the default sandbox");
        } else {
            output::print(table(&values))?;
        }
        Ok(i32::from(key.is_some() && values.is_empty()))
    }
}

fn table(values: &[Shown]) -> String {
    let setting = |shown: &Shown| format!("{} = {}", shown.key, shown.value);
    let widths = values.iter().map(|shown| setting(shown).chars().count());
    let width = widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    values.iter().map(|shown| format!("{:<width$}  # {}\n", setting(shown), shown.origin)).collect()
}

impl Set {
    fn execute(self) -> Result<i32, Error> {
        let context = observer::context()?;
        let file = match &self.config {
            Some(file) => context.cwd.join(file),
            None if self.project || self.dir.is_some() => {
                context.existing_project(self.dir.as_deref())?.join(PROJECT_FILE)
            }
            None => context.user_config(),
        };
        let values: Vec<_> = self.values.iter().map(String::as_str).collect();
        sbx_config::set(&file, &self.key, &values)?;
        let done = if self.unset { "removed from" } else { "set in" };
        output::say(&format!("{} is {done} {}", self.key, file.display()));
        Ok(0)
    }
}
