//! Making, reaping and ending processes.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::job::Ending;

/// Proof that this process has one thread, and so may be forked without an exec.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SingleThreaded(());

impl SingleThreaded {
    /// Asks the kernel. Only the calling thread could change the answer.
    pub(crate) fn check() -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        // The folder has a link for itself, for its parent, and for each thread.
        let tasks = std::fs::metadata("/proc/self/task").ok()?;
        (tasks.nlink() == 3).then_some(Self(()))
    }

    /// # Safety
    ///
    /// The process must have no other thread for as long as the proof is used.
    pub(crate) unsafe fn assume() -> Self {
        Self(())
    }

    /// Runs `child` in a copy of this process, in the new `namespaces` if there are any.
    pub(crate) fn fork(self, namespaces: libc::c_int, child: impl FnOnce(Self)) -> io::Result<Pid> {
        match Errno::result(self.fork_raw(namespaces))? {
            0 => exit(i32::from(catch_unwind(AssertUnwindSafe(|| child(self))).is_err())),
            pid => Ok(Pid::from_raw(pid)),
        }
    }

    fn fork_raw(self, namespaces: libc::c_int) -> libc::pid_t {
        #[cfg(target_os = "linux")]
        if namespaces != 0 {
            let flags = libc::c_long::from(namespaces | libc::SIGCHLD);
            // SAFETY: with no stack and no CLONE_VM this is a fork, and no other thread holds a lock.
            return unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) }
                as _;
        }
        let _ = namespaces;
        // SAFETY: no other thread holds a lock.
        unsafe { libc::fork() }
    }
}

/// Runs `work` in a process of its own, so that what it does to itself does not last. It shares this
/// one's memory, and must not allocate.
#[cfg(target_os = "linux")]
pub(crate) fn run_in_child(mut work: impl FnMut() -> nix::Result<()>) -> nix::Result<()> {
    use nix::sched::{CloneFlags, clone};
    use nix::sys::signal::{SigSet, SigmaskHow};
    let (mut result, mut stack) = (Err(Errno::EINTR), vec![0; 128 << 10]);
    let run = Box::new(|| {
        result = work();
        0
    });
    // It must not run this process's handlers.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    // SAFETY: CLONE_VFORK suspends this thread until the child has exited. The child has its own
    // ample stack, allocates nothing and writes only `result`.
    let pid =
        unsafe { clone(run, &mut stack, CloneFlags::CLONE_VM | CloneFlags::CLONE_VFORK, None) };
    mask.thread_set_mask()?;
    wait(Some(pid?), libc::__WCLONE);
    result
}

/// Ends the process without running the destructors and exit handlers of a forked parent.
pub(crate) fn exit(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}

/// Every process that `/proc` shows.
pub(crate) fn all() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}

pub(crate) fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name before the last bracket is the process's to choose.
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    fields.split(' ').nth(2)?.parse().ok().map(Pid::from_raw)
}

/// What became of a child.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Change {
    Ended(Pid, Ending),
    Stopped(Pid),
    /// There are children, but none has changed.
    Nothing,
    NoChildren,
}

/// `waitpid`, which unlike nix's also copes with real-time signals.
pub(crate) fn wait(pid: Option<Pid>, flags: libc::c_int) -> Change {
    let mut status = 0;
    loop {
        // SAFETY: `status` is one live int.
        let changed = unsafe { libc::waitpid(pid.map_or(-1, Pid::as_raw), &raw mut status, flags) };
        let pid = Pid::from_raw(changed);
        return match Errno::result(changed) {
            Err(Errno::EINTR) => continue,
            Err(_) => Change::NoChildren,
            Ok(0) => Change::Nothing,
            Ok(_) if libc::WIFEXITED(status) => {
                Change::Ended(pid, Ending::Code(libc::WEXITSTATUS(status)))
            }
            Ok(_) if libc::WIFSIGNALED(status) => {
                Change::Ended(pid, Ending::Signal(libc::WTERMSIG(status)))
            }
            Ok(_) => Change::Stopped(pid),
        };
    }
}
