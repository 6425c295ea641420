//! Finding a Windows program or shell, on the command's own `PATH`.

use std::ffi::{OsStr, OsString};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process;

use sbx_detect::Environment;
use sbx_policy::{Error, ErrorKind, Plan};

use super::environment;
use crate::host::Caller;
use crate::invocation::Invocation;
use crate::variables::Variables;

/// What Windows can start by itself, in the order of the default `PATHEXT`.
const EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// Only a shell is asked for by a list of names.
pub(super) fn is_shell(command: &Invocation) -> bool {
    command.programs.len() > 1
}

pub(crate) fn on_host(
    command: &Invocation,
    plan: &Plan,
    caller: &Caller,
    mut variables: Variables,
) -> Result<process::Command, Error> {
    let is_same = |one: &OsStr, other: &OsStr| one.eq_ignore_ascii_case(other);
    environment::set_named(&mut variables, plan, caller, &command.env, is_same);
    let env: Environment = variables.iter().collect();
    let dir = command
        .dir
        .as_ref()
        .map_or_else(|| plan.start_dir().into(), |dir| plan.start_dir().join(dir));
    if !dir.is_dir() {
        let message = format!("cannot start in {dir:?}, which is not a folder");
        return Err(Error::new(
            ErrorKind::Setup,
            message,
            "check the spelling, or create it first",
        ));
    }
    let mut found = command.programs.iter().flat_map(|name| find(name, &env, &dir));
    let mut process = match found.find(|path| !(is_shell(command) && is_wsl_launcher(path))) {
        Some(path) => {
            let mut process = process::Command::new(path);
            process.args(&command.args);
            process
        }
        None if is_shell(command) => cmd(&command.args, caller)?,
        None => {
            let message = format!("{:?} was not found", command.programs[0]);
            let hint =
                "check the spelling and PATH; for a command line or a shell's own command, use -c";
            return Err(Error::new(ErrorKind::NotFound, message, hint));
        }
    };
    process.env_clear().envs(variables).current_dir(dir);
    Ok(process)
}

/// Unlike Windows itself, this never looks in the current directory for a bare name.
fn find(name: &OsStr, env: &Environment, dir: &Path) -> Vec<PathBuf> {
    let is_bare = Path::new(name).components().count() == 1;
    let folders = if is_bare { env.search_path().collect() } else { vec![dir.to_owned()] };
    // npm puts a Unix script without an extension beside `npm.cmd`.
    let as_written = (!is_bare || Path::new(name).extension().is_some()).then_some("");
    let spellings = |folder: PathBuf| {
        EXTENSIONS.into_iter().chain(as_written).map(move |extension| {
            let mut path = folder.join(name).into_os_string();
            path.push(extension);
            PathBuf::from(path)
        })
    };
    folders.into_iter().flat_map(spellings).filter(|path| path.is_file()).collect()
}

/// The `bash.exe` that comes with Windows starts a process in WSL, outside any job.
fn is_wsl_launcher(path: &Path) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default();
    ["System32", "WindowsApps"].iter().any(|name| folder.eq_ignore_ascii_case(name))
}

fn cmd(args: &[OsString], caller: &Caller) -> Result<process::Command, Error> {
    let windows = caller.env.path("SystemRoot").unwrap_or(Path::new(r"C:\Windows"));
    let mut cmd = process::Command::new(windows.join(r"System32\cmd.exe"));
    // No AutoRun commands from the registry.
    cmd.arg("/d");
    let script = match args {
        [] => return Ok(cmd),
        [flag, script] if flag == "-c" => script.to_str().map(str::trim),
        _ => None,
    };
    // cmd.exe would run the first line and drop the rest.
    let script = script.filter(|script| !script.contains('\n')).ok_or_else(|| {
        Error::new(
            ErrorKind::Invalid,
            "there is no bash or sh on PATH, and cmd.exe takes only a single line",
            "join the lines with &&, put them in a .cmd file, or add Git's bash to PATH",
        )
    })?;
    // With /s, cmd.exe takes off the outer quotes and leaves the rest as it is.
    cmd.args(["/s", "/c"]).raw_arg(format!("\"{script}\""));
    Ok(cmd)
}

/// The error for a program that was found and did not start.
pub(super) fn cannot_start(program: &OsStr, cause: &std::io::Error) -> Error {
    use std::io::ErrorKind::{InvalidFilename, InvalidInput};
    let (kind, hint) = match cause.kind() {
        InvalidFilename | InvalidInput => (ErrorKind::Invalid, "put the data or script in a file"),
        _ => (
            ErrorKind::NotExecutable,
            "check that it is a Windows program; run a script through its interpreter",
        ),
    };
    Error::new(kind, format!("cannot start {program:?}: {cause}"), hint)
}
