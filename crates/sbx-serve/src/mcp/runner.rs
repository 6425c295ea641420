//! Running one call's commands inside the sandbox.

use std::ffi::OsStr;
use std::time::Duration;

use sbx_exec::{Command, Error, Instance, Outcome, Stdio};
use sbx_project::snippet::quote;

pub(super) struct Runner<'a> {
    pub(super) instance: &'a Instance,
    pub(super) cwd: Option<&'a str>,
    pub(super) timeout: Duration,
    pub(super) is_cancelled: &'a dyn Fn() -> bool,
}

impl Runner<'_> {
    /// A command for `text`, in the call's folder, with its output captured.
    pub(super) fn script(&self, text: impl AsRef<OsStr>) -> Command {
        // On the same line, so that the shell's errors have the script's own line numbers.
        let enter = self.cwd.map(|dir| format!("cd {} || exit; ", word(dir))).unwrap_or_default();
        let mut command = self.instance.script([enter.as_ref(), text.as_ref()].join("".as_ref()));
        // This process's own input is the protocol.
        command.stdin(Stdio::null()).stdout(Stdio::capture()).stderr(Stdio::capture());
        command
    }

    pub(super) fn run(&self, command: &mut Command) -> Result<Outcome, Error> {
        let mut child = command.timeout(self.timeout).spawn()?;
        match until(|| child.try_wait().transpose(), self.is_cancelled) {
            Some(outcome) => outcome,
            None => {
                child.kill();
                child.wait()
            }
        }
    }
}

/// What `found` gives, unless it is time to `give_up` first.
pub(super) fn until<T>(
    mut found: impl FnMut() -> Option<T>,
    give_up: impl Fn() -> bool,
) -> Option<T> {
    let mut pause = Duration::from_micros(200);
    loop {
        match found() {
            None if !give_up() => std::thread::sleep(pause),
            result => return result,
        }
        pause = (pause * 5 / 4).min(Duration::from_millis(50));
    }
}

/// `path` as a word of a script. Only a leading `~` or variable is expanded, since `$id.tsx` and
/// `[id].tsx` are names that files really have.
pub(super) fn word(path: &str) -> String {
    let (first, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
    let is_name = |name: &&str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let bare =
        |name| str::strip_prefix(name, '{').and_then(|it| it.strip_suffix('}')).unwrap_or(name);
    match first.strip_prefix('$').map(bare).or((first == "~").then_some("HOME")).filter(is_name) {
        Some(name) => format!("\"${{{name}:?is not set in the sandbox}}\"{}", quote(rest)),
        None if path.starts_with('/') => quote(path),
        // So that it is no option.
        None => quote(&format!("./{path}")),
    }
}
