//! Finding and starting the command.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::SigSet;
use nix::unistd::{self, AccessFlags, Pid};

use super::file_tool;
use crate::job::{FILE_TOOL, Job, Stream};
use crate::setup::{Account, Hook, Rlimits, Setup};
use crate::unix::failure::{During, Failure, Result, Step};
#[cfg(target_os = "linux")]
use crate::unix::linux::{
    broker::{Broker, CommandFilter},
    landlock::Rules,
    privileges,
};
use crate::unix::sys::process;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// What each command gets just before it is executed.
pub(super) struct Confinement {
    #[cfg(target_os = "linux")]
    pub(super) ruleset: Option<Rules>,
    #[cfg(target_os = "linux")]
    filter: Option<CommandFilter>,
    account: Option<Account>,
    pub(super) cgroups: Vec<OwnedFd>,
    rlimits: Rlimits,
    /// The caller's limits on open files, if init has raised its own.
    open_files: Option<(libc::rlim_t, libc::rlim_t)>,
    pub(super) signal_relay: Option<Hook>,
}

impl Confinement {
    pub(super) fn of(setup: &Setup) -> Result<Self> {
        Ok(Self {
            #[cfg(target_os = "linux")]
            ruleset: setup.landlock.as_ref().map(Rules::new).transpose()?,
            #[cfg(target_os = "linux")]
            filter: setup.command_seccomp.as_ref().map(CommandFilter::new).transpose()?,
            account: setup.users.as_ref().map(|users| users.account.clone()),
            cgroups: Vec::new(),
            rlimits: setup.rlimits,
            open_files: None,
            signal_relay: setup.signal_relay.clone(),
        })
    }

    /// Whom a command becomes, where the sandbox has several users.
    pub(super) fn account<'a>(&'a self, asked: Option<&'a Account>) -> Result<Option<&'a Account>> {
        match (asked, &self.account) {
            (Some(Account { uid, .. }), None) => {
                let cause = "the sandbox has only one user";
                Err(Failure::new(Step::Users, format!("run as the user {uid}"), cause))
            }
            (asked, usual) => Ok(asked.or(usual.as_ref())),
        }
    }

    /// The other end of the commands' filter, if it has one.
    #[cfg(target_os = "linux")]
    pub(super) fn start_broker(
        &mut self,
        setup: &Setup,
        refusals: Option<io::PipeWriter>,
    ) -> Result<Option<Broker>> {
        let Some(filter) = &mut self.filter else { return Ok(None) };
        // The broker holds sockets for every process of the tree.
        self.open_files = getrlimit(Resource::RLIMIT_NOFILE).ok();
        self.open_files
            .take_if(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, *hard, *hard).is_err());
        Broker::new(setup, filter, self.ruleset.as_ref(), refusals)
            .during(Step::Supervise, "prepare to answer the command's calls")
    }

    /// What a keeper must keep open.
    pub(super) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let fds = self.cgroups.iter().map(AsFd::as_fd);
        #[cfg(target_os = "linux")]
        let fds = fds.chain(self.filter.as_ref().and_then(CommandFilter::descriptor));
        #[cfg(target_os = "linux")]
        let fds = fds.chain(self.ruleset.as_ref().map(AsFd::as_fd));
        fds.collect()
    }
}

/// The arguments of `execve`.
struct Program {
    path: CString,
    argv: Vec<*const libc::c_char>,
    envp: Vec<*const libc::c_char>,
}

/// What the new process does before it executes the command. Nothing here allocates.
struct Child<'a> {
    streams: [BorrowedFd<'a>; 3],
    terminal: Option<&'a OwnedFd>,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    account: Option<&'a Account>,
    confinement: &'a Confinement,
}

pub(super) fn spawn(
    job: &Job,
    fds: Vec<OwnedFd>,
    terminal: Option<&OwnedFd>,
    account: Option<&Account>,
    confinement: &Confinement,
) -> Result<Pid> {
    unistd::chdir(job.dir.as_os_str()).during_on(Step::StartDir, "start in", &job.dir)?;
    let null = job
        .streams
        .contains(&Stream::Null)
        .then(|| File::options().read(true).write(true).open("/dev/null"));
    let null = null.transpose().during(Step::Supervise, "open /dev/null")?;
    let mut passed = fds.iter();
    let streams = job.streams.map(|stream| match stream {
        Stream::Passed => passed.next().map(AsFd::as_fd),
        Stream::Null => null.as_ref().map(AsFd::as_fd),
        Stream::Terminal => terminal.map(AsFd::as_fd),
    });
    let [Some(stdin), Some(stdout), Some(stderr)] = streams else {
        return Err(Errno::EBADF).during(Step::Supervise, "pass the standard streams");
    };
    let streams = [stdin, stdout, stderr];
    #[cfg(target_os = "linux")]
    if let Some(rules) = &confinement.ruleset {
        rules.allow_streams(streams, terminal.map(AsFd::as_fd));
    }
    #[cfg(target_os = "linux")]
    if let Some(account) = account {
        privileges::share_streams(account, streams, terminal);
    }
    let child = Child { streams, terminal, account, confinement };
    if job.programs == [FILE_TOOL] {
        let started = file_tool::start(&job.args, || child.prepare());
        return started.during(Step::Supervise, "start a process");
    }

    let (name, path) = find_program(job)?;
    let variables =
        job.env.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat());
    let env = c_strings(variables).during_on(Step::Exec, "run", name)?;
    let start = |program: &OsStr, first: &OsStr| {
        let words = std::iter::once(first).chain((first != name).then_some(path.as_os_str()));
        let words = words.chain(job.args.iter().map(OsString::as_os_str));
        let args = c_strings(words.map(|word| word.to_owned().into_vec()))?;
        let path = CString::new(program.as_bytes())?;
        child.start(&Program { path, argv: pointers(&args), envp: pointers(&env) })
    };
    let started = match start(path.as_os_str(), name) {
        // As a shell does, run a text file without `#!` as a script.
        Ok(Err((Step::Exec, Errno::ENOEXEC))) if is_text(&path) => {
            start("/bin/sh".as_ref(), "/bin/sh".as_ref())
        }
        started => started,
    };
    match started.during(Step::Supervise, "start a process")? {
        Ok(pid) => Ok(pid),
        Err((Step::Exec, Errno::ENOENT)) => {
            Err(Errno::ENOENT).during_on(Step::Interpreter, "find the interpreter of", &path)
        }
        Err((Step::Exec, errno)) => Err(errno).during_on(Step::Exec, "run", name),
        Err((step, errno)) => Err(errno).during(step, "confine the command"),
    }
}

fn c_strings(words: impl Iterator<Item = Vec<u8>>) -> io::Result<Vec<CString>> {
    words.map(|word| Ok(CString::new(word)?)).collect()
}

fn pointers(strings: &[CString]) -> Vec<*const libc::c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

fn is_text(path: &Path) -> bool {
    let mut start = [0; 80];
    File::open(path)
        .and_then(|mut file| io::Read::read(&mut file, &mut start))
        .is_ok_and(|read| !start[..read].contains(&0))
}

/// The first of the job's programs that the command's `PATH` finds.
fn find_program(job: &Job) -> Result<(&OsStr, PathBuf)> {
    let search = job
        .env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map_or(OsStr::new(DEFAULT_PATH), |(_, value)| value);
    let mut errno = Errno::ENOENT;
    for name in &job.programs {
        let candidates: Vec<PathBuf> = if name.as_bytes().contains(&b'/') {
            vec![name.into()]
        } else {
            std::env::split_paths(search)
                .map(|dir| Path::new(".").join(dir).join(name))
                .filter(|path| !name.is_empty() && path.is_file())
                .collect()
        };
        for path in candidates {
            match unistd::access(&path, AccessFlags::X_OK) {
                Ok(()) => return Ok((name, path)),
                Err(cause) => errno = cause,
            }
        }
    }
    Err(errno).during_on(
        Step::Exec,
        "run",
        job.programs.last().map_or(OsStr::new(""), OsString::as_os_str),
    )
}

/// How far a new process got.
type Started = std::result::Result<Pid, (Step, Errno)>;

impl Child<'_> {
    /// Shares this process's memory until the exec, which saves copying its page tables.
    #[cfg(target_os = "linux")]
    fn start(&self, program: &Program) -> io::Result<Started> {
        use nix::sched::{CloneFlags, clone};
        let mut failure = None;
        let mut stack = vec![0; 128 << 10];
        let run = Box::new(|| {
            failure = Some(self.execute(program));
            127
        });
        // SAFETY: CLONE_VFORK suspends this thread, the only one, until the child has executed or
        // exited. The child has its own ample stack, allocates nothing and writes only `failure`.
        let pid = unsafe {
            clone(
                run,
                &mut stack,
                CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK,
                Some(libc::SIGCHLD),
            )
        }?;
        let Some(failure) = failure else { return Ok(Ok(pid)) };
        process::wait(Some(pid), 0);
        Ok(Err(failure))
    }

    #[cfg(not(target_os = "linux"))]
    fn start(&self, program: &Program) -> io::Result<Started> {
        let (mut reader, writer) = io::pipe()?;
        // SAFETY: init never starts a thread.
        let pid = unsafe { process::SingleThreaded::assume() }.fork(0, |_| {
            let (step, errno) = self.execute(program);
            let _ = unistd::write(&writer, &[u8::from(step == Step::Exec), errno as u8]);
        })?;
        drop(writer);
        let mut said = [0; 2];
        if io::Read::read_exact(&mut reader, &mut said).is_err() {
            return Ok(Ok(pid));
        }
        process::wait(Some(pid), 0);
        Ok(Err((
            if said[0] == 1 { Step::Exec } else { Step::Supervise },
            Errno::from_raw(said[1].into()),
        )))
    }

    /// Returns only on failure.
    fn execute(&self, Program { path, argv, envp }: &Program) -> (Step, Errno) {
        if let Err(errno) = self.prepare() {
            return (Step::Supervise, errno);
        }
        // SAFETY: the path is a C string, and both lists hold C strings and end with a null.
        unsafe { libc::execve(path.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
        (Step::Exec, Errno::last())
    }

    fn prepare(&self) -> nix::Result<()> {
        unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?;
        if let Some(terminal) = self.terminal {
            unistd::tcsetpgrp(terminal, unistd::getpgrp())?;
        }
        for (target, stream) in (0..).zip(self.streams) {
            // SAFETY: this replaces the /dev/null on a standard stream, which nothing owns.
            Errno::result(unsafe { libc::dup2(stream.as_raw_fd(), target) })?;
        }
        for cgroup in &self.confinement.cgroups {
            unistd::write(cgroup, b"0")?;
        }
        let limits = self.confinement.rlimits;
        let limits = [
            (Resource::RLIMIT_FSIZE, limits.file_size),
            (Resource::RLIMIT_DATA, limits.data),
            #[cfg(target_os = "linux")]
            (Resource::RLIMIT_NPROC, limits.processes),
        ];
        for (resource, limit) in limits {
            if let Some(limit) = limit {
                let limit = limit.min(getrlimit(resource)?.1);
                setrlimit(resource, limit, limit)?;
            }
        }
        #[cfg(target_os = "linux")]
        if let Some(rules) = &self.confinement.ruleset {
            rules.restrict_self()?;
        }
        #[cfg(target_os = "linux")]
        if let Some(filter) = &self.confinement.filter {
            filter.install()?;
        }
        if let Some((soft, hard)) = self.confinement.open_files {
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
        }
        #[cfg(target_os = "linux")]
        if let Some(account) = self.account {
            privileges::become_user(account)?;
        }
        SigSet::empty().thread_set_mask()
    }
}
