//! Running one file operation inside a sandbox, where the policy decides.

use std::io::{Read, Write};
use std::sync::Arc;

use nix::errno::Errno;
use sbx_exec::policy::User;
use sbx_exec::{Child, Command, ErrorKind, Status, Stdio};
use sbx_launch::job::FILE_TOOL;

use super::call::Call;
use super::fault::Fault;
use super::session::{Live, Session};

/// The most that one operation gives.
pub(super) const MAX_MIB: u64 = 64;

pub(super) struct Inside<'a> {
    session: &'a Session,
    call: &'a Call,
    pub(super) live: Arc<Live>,
}

/// `verb` and `rest` are as the tool takes them.
#[derive(Default, Clone, Copy)]
pub(super) struct Operation<'a> {
    pub(super) verb: &'a str,
    pub(super) path: &'a str,
    pub(super) rest: &'a [&'a str],
    pub(super) input: &'a [u8],
    pub(super) user: Option<&'a str>,
    /// Whether programs inside do it, and not init's own tool.
    pub(super) uses_shell: bool,
}

impl<'a> Inside<'a> {
    pub(super) fn new(session: &'a Session, call: &'a Arc<Call>) -> Result<Self, Fault> {
        Ok(Self { session, call, live: session.live(call)? })
    }

    /// The account that `wanted` names now, unless commands have that one anyway.
    pub(super) fn other_user(&self, wanted: Option<&str>) -> Result<Option<User>, Fault> {
        let Some(wanted) = wanted else { return Ok(None) };
        let text =
            |verb, path, rest| match self.perform(Operation { verb, path, rest, ..<_>::default() })
            {
                Err(fault) if fault.is(Errno::ENOENT) => Ok(String::new()),
                output => output.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
            };
        let all = ["0", "4194304"];
        let (passwd, groups) =
            (text("read", "/etc/passwd", &all)?, text("read", "/etc/group", &all)?);
        let user = sbx_project::accounts::parse(wanted, &passwd, &groups).map_err(|_| {
            let message = format_args!("the sandbox has no such user or group as {wanted:.80?}");
            Fault::new("user", message, "name one from its /etc/passwd and /etc/group, or a number")
        })?;
        let is_usual =
            !wanted.contains(':') && text("uid", "", &[])?.trim().parse() == Ok(user.uid);
        Ok((!is_usual).then_some(user))
    }

    /// Starts `command`, whose folder is `dir`. Only a file operation tells what is wrong with that.
    pub(super) fn spawn(&self, command: &mut Command, dir: Option<&str>) -> Result<Child, Fault> {
        self.call.spawn(command).map_err(|fault| {
            let Some(dir) = dir else { return fault };
            let path = &format!("{dir}/.");
            let found = self.perform(Operation { verb: "stat", path, ..<_>::default() });
            let errnos = [Errno::ENOENT, Errno::ENOTDIR, Errno::EACCES].into_iter();
            let mut errnos = errnos.filter(|errno| found.as_ref().is_err_and(|it| it.is(*errno)));
            errnos.next().map_or(fault, |errno| Fault::file(errno, dir))
        })
    }

    /// Gives what the operation prints.
    pub(super) fn perform(&self, operation: Operation<'_>) -> Result<Vec<u8>, Fault> {
        let Operation { verb, path, rest, input, user, uses_shell } = operation;
        let uses_shell = uses_shell || self.live.is_container;
        let mut command = self.live.instance.command(if uses_shell { "sh" } else { FILE_TOOL });
        if uses_shell {
            command.args(["-c", include_str!("file_tool.sh"), "sh"]);
        }
        command.args([verb, path]).args(rest);
        if let Some(user) = self.other_user(user)? {
            command.user(user);
        }
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::capture());
        let (mut child, mut output) = (self.call.spawn(&mut command)?, Vec::new());
        // The usual 64 KiB would have the two processes take turns all the time.
        #[cfg(target_os = "linux")]
        {
            use std::os::fd::AsFd;

            use nix::fcntl::{FcntlArg, fcntl};
            let pipe = match input.len() {
                0 => child.stdout.as_ref().filter(|_| verb == "read").map(AsFd::as_fd),
                _ => child.stdin.as_ref().map(AsFd::as_fd),
            };
            pipe.inspect(|pipe| _ = fcntl(pipe, FcntlArg::F_SETPIPE_SZ(1 << 20)));
        }
        // No operation both reads and prints. One that has failed says why in its status.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
        let read =
            child.stdout.take().map(|it| it.take((MAX_MIB << 20) + 1).read_to_end(&mut output));
        let outcome = child.wait();
        self.call.check()?;
        let outcome = outcome?;
        self.session.carry(&outcome);
        read.transpose().map_err(|cause| Fault::system("read the output", cause))?;

        let said = String::from_utf8_lossy(outcome.stderr());
        match outcome.status() {
            _ if output.len() as u64 > MAX_MIB << 20 => {
                let (limit, hint) = (format_args!("{MAX_MIB} MiB"), "use a command");
                Err(Fault::over_limit("the answer", limit, hint))
            }
            Status::Exited(0) if said.is_empty() => Ok(output),
            Status::Exited(errno) if !uses_shell => Err(Fault::file(Errno::from_raw(errno), path)),
            Status::Signaled(nix::libc::SIGXFSZ) => Err(Fault::file(Errno::EFBIG, path)),
            Status::TimedOut => Err(Fault::file(Errno::ETIMEDOUT, path)),
            Status::OutOfDisk => Err(Fault::file(Errno::EDQUOT, path)),
            Status::OutOfMemory => Err(Fault::file(Errno::ENOMEM, path)),
            _ => Err(errno_in(&said).map(|errno| Fault::file(errno, path)).unwrap_or_else(|| {
                let message = format!("cannot {verb} {path:?}: {:?}, {said:?}", outcome.status());
                let hint = "check that nothing inside ends it, and that a container has sh and the usual tools";
                Fault::new(ErrorKind::Setup.as_str(), message, hint)
            })),
        }
    }
}

/// The error that the shell's tool names first.
fn errno_in(message: &str) -> Option<Errno> {
    let line = message.lines().next()?;
    let is_named = |errno: &i32| {
        let words = std::io::Error::from_raw_os_error(*errno).to_string();
        words.split_once(" (os error").is_some_and(|(words, _)| line.ends_with(words))
    };
    (1..100).find(is_named).map(Errno::from_raw)
}
