//! `sbx allow`.

use std::path::{Path, PathBuf};

use sbx_config::Setting;
use sbx_exec::{Error, ErrorKind};
use sbx_project::denied::{self, Denied};
#[cfg(unix)]
use sbx_project::instances::{Entry, Name};
use sbx_project::{Context, Options, Project, Purpose};
use serde_json::{Value, json};

use crate::options::PolicyOptions;
use crate::{hints, observer, output, prompt};

#[derive(clap::Args)]
pub(crate) struct Allow {
    /// Grant each host that sbx saw denied, without asking
    #[arg(short, long, conflicts_with_all = ["list", "revoke"])]
    yes: bool,
    /// For every project
    #[arg(long)]
    global: bool,
    /// List the grants
    #[arg(long, conflicts_with = "revoke")]
    list: bool,
    /// Withdraw the options given, or with none all grants
    #[arg(long)]
    revoke: bool,
    /// Print JSON, and ask nothing
    #[arg(long)]
    pub(super) json: bool,
    /// The project [default: the enclosing git work tree, else the current directory]
    #[arg(short = 'C', long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// Use a named workspace as the project
    #[arg(short, long, value_name = "NAME", conflicts_with = "dir")]
    workspace: Option<String>,
    /// Change the hosts of a running instance, and store nothing
    #[cfg(unix)]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["yes", "global", "dir", "workspace"])]
    instance: Option<Name>,
    #[command(flatten)]
    policy: PolicyOptions,
}

impl Allow {
    pub(super) fn execute(self) -> Result<i32, Error> {
        let context = observer::context()?;
        #[cfg(unix)]
        if let Some(name) = &self.instance {
            return self.change_hosts(&Entry::new(&context, name.clone())).map(|()| 0);
        }
        let project = match &self.workspace {
            #[cfg(unix)]
            Some(name) => context.workspaces().open(name)?.workspace().files(),
            _ => context.existing_project(self.dir.as_deref())?,
        };
        let home = Some(&*context.user.home);
        let mut flags: Vec<_> =
            self.policy.settings()?.into_iter().map(|it| it.with_home(home)).collect();
        let grants = context.grants(Some(&*project).filter(|_| !self.global));
        let mut left = denied::last(&context, &project);
        if self.revoke {
            grants.revoke(&flags, &context.cwd)?;
        } else if !self.list {
            let asks = flags.is_empty() && !self.yes && !self.json;
            let picked = self.pick(&mut left, asks && prompt::is_possible());
            flags.extend(picked.iter().filter_map(Denied::grant));
            if !flags.is_empty() {
                self.check(&context, &flags)?;
                grants.add(&flags, &context.cwd)?;
            }
            if !self.json && (asks || self.yes) {
                return report(&picked, &left).map(|()| 0);
            }
        }
        self.print_grants(&context, &project, &left).map(|()| 0)
    }

    #[cfg(unix)]
    fn change_hosts(&self, entry: &Entry) -> Result<(), Error> {
        let rule = |flag| match flag {
            Setting::AllowHost(rule) if !self.list => Ok(rule),
            other => Err(Error::new(
                ErrorKind::Invalid,
                format!(
                    "--{} cannot change a running instance here",
                    other.key().replace('_', "-")
                ),
                "give only --allow-host, with or without --revoke",
            )),
        };
        let rules: Vec<_> =
            self.policy.settings()?.into_iter().map(rule).collect::<Result<_, _>>()?;
        entry.require_alive()?;
        let instance = entry.connect()?;
        let hosts = match (self.revoke, rules.is_empty()) {
            (false, _) => instance.change_hosts(&rules, &[]),
            (true, false) => instance.change_hosts(&[], &rules),
            (true, true) => instance.change_hosts(&[], &instance.change_hosts(&[], &[])?),
        }?;
        let row = |rule| ["instance".into(), "allow_host".into(), ToString::to_string(rule)];
        self.print(hosts.iter().map(row).collect(), &[])
    }

    /// Takes out of `denials` those that are to be granted.
    fn pick(&self, denials: &mut Vec<Denied>, asks: bool) -> Vec<Denied> {
        let is_picked = |denied: &mut Denied| match asks {
            true => {
                denied.grant().is_some()
                    && prompt::confirm(&format!("{}. Allow it?", hints::line(denied)), false)
            }
            false => self.yes && denied.is_seen_host(),
        };
        denials.extract_if(.., is_picked).collect()
    }

    /// A grant that a run refuses would stop every later one.
    fn check(&self, context: &Context, flags: &[Setting]) -> Result<(), Error> {
        if let Some(flag) = flags.iter().find(|flag| !flag.is_grant()) {
            let message = format!("--{} grants nothing", flag.key().replace('_', "-"));
            return Err(Error::new(ErrorKind::Invalid, message, "store it with `sbx config set`"));
        }
        let (dir, workspace) = (self.dir.clone(), self.workspace.clone());
        let files = sbx_project::ConfigFiles::None;
        let options =
            Options { dir, workspace, files, flags: flags.to_vec(), ..Options::default() };
        Project::open(context.clone(), &options)?.prepare(Purpose::Describe(None)).map(drop)
    }

    fn print_grants(
        &self,
        context: &Context,
        project: &Path,
        denials: &[Denied],
    ) -> Result<(), Error> {
        let mut grants = Vec::new();
        for (scope, project) in [("global", None), ("project", Some(project))] {
            let shown = context.grants(project).show()?.into_iter();
            grants.extend(shown.map(|it| [scope.to_owned(), it.key.into(), it.value]));
        }
        self.print(grants, denials)
    }

    /// Each grant is its scope, key and value.
    fn print(&self, grants: Vec<[String; 3]>, denials: &[Denied]) -> Result<(), Error> {
        if self.json {
            let entry = |[scope, key, value]: [String; 3]| json!({"scope": scope, "key": key, "value": value});
            let grants: Value = grants.into_iter().map(entry).collect();
            return output::print(format!(
                "{}\n",
                json!({"version": 1, "grants": grants, "denials": denials})
            ));
        }
        if grants.is_empty() {
            output::say("nothing is granted");
        }
        output::print(output::columns(&grants).concat())
    }
}

fn report(granted: &[Denied], left: &[Denied]) -> Result<(), Error> {
    let lines =
        granted.iter().map(|denied| format!("granted {}", sbx_escape::printable(&denied.hint)));
    output::print(
        lines.chain(left.iter().map(hints::line)).map(|line| line + "\n").collect::<String>(),
    )?;
    if granted.is_empty() && left.is_empty() {
        output::say("the project's last run was denied nothing");
    } else if left.iter().any(|denied| denied.grant().is_some()) && !prompt::is_possible() {
        output::say("to grant one of those, pass its flag to `sbx allow`; --yes grants the hosts");
    }
    Ok(())
}
