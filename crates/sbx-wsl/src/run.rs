//! The command line and variables of `wsl.exe` for one run.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use sbx_policy::{Error, Policy};

use crate::distribution::Distribution;
use crate::errors::text;
use crate::flags;

/// Notes the process id in a file, and becomes the Linux sbx.
const START: &str = r#"unset WSL_INTEROP; echo $$ >"$0" && exec "$@""#;
const STOP: &str = r#"read -r pid <"$0" && kill -s TERM "$pid""#;

/// What the Linux sbx is to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Program {
    /// A program and its arguments.
    Argv(Vec<OsString>),
    /// A script for bash, or else sh.
    Script(OsString),
    /// The user's shell.
    Shell,
}

/// One run. Its paths are absolute Windows paths.
pub struct Run<'a> {
    project: &'a Path,
    report: &'a Path,
    pid_file: &'a Path,
    program: Program,
    /// Where the user stands. At first, in the project.
    pub current_dir: &'a Path,
    /// The variables that cross over. At first, none.
    pub variables: Vec<(OsString, OsString)>,
    /// Whether the report is to hold the command's output. At first, not.
    pub captures: bool,
    /// Whether a path in the policy exists. At first, each is taken to.
    pub exists: &'a dyn Fn(&Path) -> bool,
}

/// How to start `wsl.exe`.
#[derive(Clone, PartialEq, Eq)]
pub struct Invocation {
    /// Its arguments, which hold no variable's value.
    pub args: Vec<String>,
    /// The variables to set for it.
    pub variables: Vec<(String, String)>,
    /// The arguments of a second `wsl.exe` that ends the run. Killing the first may not.
    pub stop_args: Vec<String>,
}

impl<'a> Run<'a> {
    /// A run of `program` in `project`. It writes its result to `report`, and its id to `pid_file`.
    pub fn new(project: &'a Path, program: Program, report: &'a Path, pid_file: &'a Path) -> Self {
        let (variables, exists) = (Vec::new(), &|_: &Path| true);
        Self {
            project,
            report,
            pid_file,
            program,
            current_dir: project,
            variables,
            captures: false,
            exists,
        }
    }

    /// Renders the run under `policy`. A setting that cannot be passed on is an error.
    pub fn render(
        &self,
        policy: &Policy,
        distribution: &Distribution,
    ) -> Result<Invocation, Error> {
        let (start, project) =
            (distribution.path(self.current_dir)?, distribution.path(self.project)?);
        let path = format!("PATH={}", distribution.search_path);
        let pid_file = distribution.path(self.pid_file)?;
        let shell = |dir, script| {
            [
                "--distribution",
                &distribution.name,
                "--cd",
                dir,
                "--exec",
                "/bin/sh",
                "-c",
                script,
                &pid_file,
            ]
        };
        let mut args = [
            &shell(&start, START)[..],
            &["/usr/bin/env", &path, &distribution.sbx],
            &[if self.program == Program::Shell { "shell" } else { "run" }, "--no-config"],
            // Only a file system of its own keeps the interop sockets and other drives away.
            &["--engine=native,bwrap", &format!("--dir={project}")],
            &[&format!("--report={}", distribution.path(self.report)?)],
        ]
        .concat()
        .into_iter()
        .map(String::from)
        .collect::<Vec<_>>();
        args.extend(self.captures.then(|| "--json".into()));
        args.extend(flags::render(policy, distribution, self.exists)?);
        let variables = self.carry_variables(distribution, &mut args)?;
        let words: Vec<&OsStr> = match &self.program {
            Program::Argv(argv) => {
                ["--".as_ref()].into_iter().chain(argv.iter().map(AsRef::as_ref)).collect()
            }
            Program::Script(script) => vec!["-c".as_ref(), script],
            Program::Shell => Vec::new(),
        };
        for word in words {
            args.push(text(word)?.into());
        }
        Ok(Invocation { args, variables, stop_args: shell("/", STOP).map(String::from).into() })
    }

    /// Each value crosses under a neutral name: under its own, such as `LD_PRELOAD` or
    /// `SBX_WAIVE`, it would act on the Linux sbx itself.
    fn carry_variables(
        &self,
        distribution: &Distribution,
        args: &mut Vec<String>,
    ) -> Result<Vec<(String, String)>, Error> {
        let mut carriers = Vec::new();
        for (name, value) in &self.variables {
            let (name, value) = (text(name)?, distribution.value(text(value)?));
            if value.is_empty() {
                args.push(format!("--env={name}="));
            } else {
                let carrier = format!("WSL_SBX_{}", carriers.len());
                args.push(format!("--secret={name}=env:{carrier}"));
                carriers.push((carrier, value));
            }
        }
        let shared: Vec<_> = carriers.iter().map(|(name, _)| format!("{name}/u")).collect();
        carriers.push(("WSLENV".into(), shared.join(":")));
        Ok(carriers)
    }
}

/// Shows no variable, since a value may be a secret.
impl fmt::Debug for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Invocation").field("args", &self.args).finish_non_exhaustive()
    }
}
