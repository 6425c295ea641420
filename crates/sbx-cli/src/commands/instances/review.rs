//! `sbx diff`, `sbx apply` and `sbx discard`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use sbx_changes::{Change, Guard, Output, Review};
use sbx_config::Setting;
use sbx_escape::printable_path;
use sbx_exec::{Error, ErrorKind};
use sbx_project::{ConfigFiles, Context, Options, Project, held};
use serde_json::json;

use crate::observer;
use crate::options::config_files;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// Show only the changes at and below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// List the changed paths, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// List the changed paths as JSON
    #[arg(long, conflicts_with = "stat")]
    pub(super) json: bool,
    /// List each file that git ignores, as a piped patch and --json always do
    #[arg(long)]
    ignored: bool,
    /// List every project that has changes held, also those that are missing
    #[arg(long, exclusive = true)]
    projects: bool,
    #[command(flatten)]
    project: ProjectOptions,
}

#[derive(clap::Args)]
pub(crate) struct Apply {
    /// Apply only the changes at and below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Keep the changes at and below this path held
    #[arg(long, value_name = "PATH")]
    exclude: Vec<PathBuf>,
    /// Overwrite what you changed in the meantime
    #[arg(long)]
    force: bool,
    /// Also apply changes to files that the host runs, such as git hooks
    #[arg(long)]
    allow_protected: bool,
    /// Also apply devices, and files with the setuid or setgid bit
    #[arg(long)]
    allow_special: bool,
    /// Keep guarded changes held, and apply the rest
    #[arg(long)]
    skip_guarded: bool,
    /// List what was applied and what was skipped as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    project: ProjectOptions,
}

#[derive(clap::Args)]
pub(crate) struct Discard {
    /// Drop only the changes at and below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    held: ChangesOptions,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Project")]
struct ChangesOptions {
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The workspace whose changes these are
    #[arg(short, long, value_name = "NAME", conflicts_with = "dir")]
    workspace: Option<String>,
    /// The changes that are held under this name
    #[arg(long, value_name = "NAME", conflicts_with = "workspace")]
    changes: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Project")]
struct ProjectOptions {
    #[command(flatten)]
    held: ChangesOptions,
    /// Guard the paths that this named sandbox protects
    #[arg(short, long, value_name = "NAME")]
    sandbox: Option<String>,
    /// Read this file in place of the project's sbx.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Ignore every configuration file
    #[arg(long, conflicts_with = "config")]
    no_config: bool,
}

impl ProjectOptions {
    fn open(self) -> Result<Project, Error> {
        let Self { held: ChangesOptions { dir, workspace, changes }, sandbox, config, no_config } =
            self;
        let files = config_files(config, no_config);
        let flags = Vec::from_iter(changes.map(Setting::Changes));
        Project::open(
            observer::context()?,
            &Options { dir, workspace, sandbox, files, flags, ..Options::default() },
        )
    }
}

fn stat(review: &Review) -> String {
    let line = |change| match review.line_counts(change) {
        Some(counts) => format!("{change} +{} -{}\n", counts.added, counts.removed),
        None => format!("{change}\n"),
    };
    review.shown().map(line).chain(review.summaries().into_iter().map(|it| it + "\n")).collect()
}

fn projects(context: &Context) -> String {
    let line = |(project, name): (Result<PathBuf, PathBuf>, Option<String>)| {
        let place = match project {
            Ok(path) if path.is_dir() => printable_path(&path),
            Ok(path) => format!("{} (missing)", printable_path(&path)),
            Err(layer) => format!("a project that is not recorded, in {}", printable_path(&layer)),
        };
        name.map_or_else(|| format!("{place}\n"), |name| format!("{place} (--changes {name})\n"))
    };
    held::projects(context).into_iter().map(line).collect()
}

/// As with git, paths start where the user stands, or at a project that is elsewhere.
fn located(context: &Context, project: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let base = if context.cwd.starts_with(project) { &context.cwd } else { project };
    paths.iter().map(|path| base.join(path)).collect()
}

/// A mistyped name must not look like one with no changes.
fn mention_unused_name(context: &Context, held: &held::Held) {
    if let Some(name) = context.changes().filter(|_| !held.layer().is_known()) {
        output::say(&format!("no run has used --changes {name} here; see `sbx diff --projects`"));
    }
}

impl Diff {
    pub(super) fn execute(self) -> Result<i32, Error> {
        if self.projects {
            return output::print(projects(&observer::context()?)).map(|()| 0);
        }
        let project = self.project.open()?;
        let (context, held) = (project.context(), project.held_changes()?);
        let review = held.review(&located(context, held.project(), &self.paths))?;
        let is_terminal = std::io::stdout().is_terminal();
        let is_folded = !self.ignored && (self.stat || is_terminal);
        let review = if self.json { review } else { held::outlined(context, review, !is_folded) };
        mention_unused_name(context, &held);
        if let Some(doubt) = review.doubt() {
            output::say(&format!("{doubt}, so `sbx apply` needs --force"));
        }
        if review.is_half_applied() {
            output::say("an apply stopped half-way; finish it with `sbx apply`");
        }
        if self.json {
            let changes: Vec<_> = review.changes().iter().map(held::to_json).collect();
            output::document(json!({"changes": changes}))?;
        } else if self.stat {
            output::print(stat(&review))?;
        } else {
            let form = if is_terminal { Output::Terminal } else { Output::Exact };
            output::stream(|out| review.write_diff(out, form))?;
        }
        Ok(0)
    }
}

impl Apply {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let project = self.project.open()?;
        let held = project.held_changes()?;
        mention_unused_name(project.context(), &held);
        let locate = |paths| located(project.context(), held.project(), paths);
        let request = match self.paths.is_empty() {
            true => sbx_changes::Apply::all(),
            false => sbx_changes::Apply::paths(locate(&self.paths)),
        };
        let excluded = locate(&self.exclude);
        // A mistyped path must not let the change land.
        held.require(&excluded)?;
        let request = request
            .excluding(excluded)
            .force(self.force)
            .allow_protected(self.allow_protected)
            .allow_special(self.allow_special)
            .skip_guarded(self.skip_guarded);
        let applied = held.apply(request)?;
        for change in &applied.skipped {
            let flag = if change.conflicts() { " --force" } else { "" };
            let hint = format!("; `sbx apply --allow-protected{flag}` lands it");
            let hint = if change.guard() == Some(Guard::Protected) { &hint } else { "" };
            output::say(&format!("still held: {change}{hint}"));
        }
        if self.allow_protected
            && applied.landed.is_empty()
            && applied.skipped.iter().any(Change::conflicts)
        {
            let message = "nothing was applied: you have changed the same files since";
            return Err(Error::new(ErrorKind::Invalid, message, "add --force to overwrite that"));
        }
        if applied.landed.is_empty() && applied.skipped.is_empty() && self.exclude.is_empty() {
            output::say(&format!("no changes are held for {:?}", held.project()));
        }
        if self.json {
            let [applied, skipped] = [&applied.landed, &applied.skipped]
                .map(|changes| Vec::from_iter(changes.iter().map(held::to_json)));
            output::document(json!({"applied": applied, "skipped": skipped}))?;
        }
        Ok(0)
    }
}

impl Discard {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let (context, ChangesOptions { dir, workspace, changes }) =
            (observer::context()?, self.held);
        // The same that `sbx diff` shows. A project that is gone, or not trusted, must not stop it.
        let configured = |files| {
            let config = context.project_sources(dir.as_deref(), &files).load().ok()?;
            Some(config.select(None).ok()?.changes().map(String::from))
        };
        let sources = [ConfigFiles::UserAndProject, ConfigFiles::User, ConfigFiles::None];
        let name = changes.or_else(|| sources.into_iter().find_map(configured)?);
        let name = name.filter(|_| workspace.is_none());
        let context = context.clone().with_changes(name.as_deref())?;
        let project = match &workspace {
            Some(name) => context.workspaces().open(name)?.workspace().files(),
            None => context.project(dir.as_deref()),
        };
        let held = held::Held::of(&context, &project)?;
        mention_unused_name(&context, &held);
        held.discard(&located(&context, held.project(), &self.paths)).map(|()| 0)
    }
}
