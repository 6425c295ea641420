//! One system call of the command that waits for an answer, and the way to its arguments.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use nix::errno::Errno;
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, open, openat2};
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::Mode;
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use nix::unistd::Pid;

use crate::setup::seccomp::Syscall;

/// The smallest page. A read that stays within one cannot half fail.
const PAGE: u64 = 4096;
pub(super) const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_CLOEXEC);

pub(super) struct Call {
    listener: Rc<OwnedFd>,
    notice: libc::seccomp_notif,
    pub(super) began: Instant,
}

pub(super) enum Answer {
    Value(i64),
    /// The kernel makes the call, with whatever its arguments lead to by then.
    Continue,
    /// The call is to be looked at again.
    Later,
}

impl Call {
    /// `None` if a signal has ended the call meanwhile.
    pub(super) fn receive(listener: &Rc<OwnedFd>) -> Option<Self> {
        // SAFETY: it is plain integers, and the kernel wants them zero.
        let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the request writes one seccomp_notif.
        let received = unsafe {
            libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut notice)
        };
        (received == 0).then(|| Self { listener: listener.clone(), notice, began: Instant::now() })
    }

    pub(super) fn syscall(&self) -> Option<Syscall> {
        Syscall::of(self.notice.data.nr.into())
    }

    pub(super) fn id(&self) -> u64 {
        self.notice.id
    }

    /// The calling thread.
    pub(super) fn thread(&self) -> Pid {
        Pid::from_raw(self.notice.pid as i32)
    }

    pub(super) fn arg(&self, index: usize) -> u64 {
        self.notice.data.args[index]
    }

    /// An argument of which the kernel takes the lower half.
    pub(super) fn int(&self, index: usize) -> i32 {
        self.arg(index) as i32
    }

    /// # Safety
    ///
    /// `request` must read one `T`, and write nothing.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &T) -> nix::Result<i32> {
        loop {
            // SAFETY: `argument` is live, and the caller vouches for its type.
            let result = unsafe { libc::ioctl(self.listener.as_raw_fd(), request, argument) };
            match Errno::result(result) {
                Err(Errno::EINTR) => {}
                done => return done,
            }
        }
    }

    /// Fails unless the thread still waits, and so unless what was found by its id was its own.
    pub(super) fn confirm(&self) -> nix::Result<()> {
        // SAFETY: the request reads one u64.
        unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.notice.id) }.map(drop)
    }

    /// Gives the call back if it is to be answered later.
    pub(super) fn answer(self, answer: io::Result<Answer>) -> Option<Self> {
        let (val, error, flags) = match answer {
            Ok(Answer::Later) => return Some(self),
            Ok(Answer::Value(value)) => (value, 0, 0),
            Ok(Answer::Continue) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EINVAL), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        // SAFETY: the request reads one seccomp_notif_resp. It fails if the caller has gone.
        let _ = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
        None
    }

    /// Gives the caller a copy of `fd`, and says under which number. Of `flags` only `O_CLOEXEC`
    /// counts.
    pub(super) fn give(&self, fd: impl AsFd, flags: i32) -> nix::Result<i32> {
        self.add(fd.as_fd(), flags, 0)
    }

    /// Answers with a copy of `fd`. Since Linux 5.14 that is one step, so that a call which a signal
    /// restarts leaves no descriptor behind.
    pub(super) fn answer_with(&self, fd: impl AsFd, flags: i32) -> nix::Result<i32> {
        match self.add(fd.as_fd(), flags, libc::SECCOMP_ADDFD_FLAG_SEND as u32) {
            Err(Errno::EINVAL) => self.give(fd, flags),
            added => added,
        }
    }

    fn add(&self, fd: BorrowedFd<'_>, flags: i32, how: u32) -> nix::Result<i32> {
        let addition = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: how,
            srcfd: fd.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        // If a signal interrupted this, the call would return 0 as its descriptor.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // SAFETY: the request reads one seccomp_notif_addfd.
        let added = unsafe { self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &addition) };
        mask.thread_set_mask().and(added)
    }

    /// Docker 20's default profile forbids `process_vm_readv`, but not this.
    fn memory(&self, is_written: bool) -> io::Result<File> {
        let path = format!("/proc/{}/mem", self.thread());
        let memory = File::options().read(true).write(is_written).open(path);
        self.confirm()?;
        memory
    }

    pub(super) fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.memory(false)?.read_exact_at(&mut bytes, address).map_err(|_| Errno::EFAULT)?;
        Ok(bytes)
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let written = match self.memory(true) {
            Ok(memory) => memory.write_at(bytes, address).ok(),
            // Root's `/proc` is read-only in a sandbox with mounts.
            Err(_) => {
                let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
                self.confirm()?;
                process_vm_writev(self.thread(), &[IoSlice::new(bytes)], &remote).ok()
            }
        };
        if written == Some(bytes.len()) { Ok(()) } else { Err(Errno::EFAULT.into()) }
    }

    /// The path that an argument points to.
    pub(super) fn path(&self, index: usize) -> io::Result<PathBuf> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            let address = self.arg(index).checked_add(bytes.len() as u64).ok_or(Errno::EFAULT)?;
            bytes.extend(self.read(address, (PAGE - address % PAGE) as usize)?);
            if let Some(end) = bytes.iter().position(|byte| *byte == 0) {
                return Ok(OsStr::from_bytes(&bytes[..end]).into());
            }
        }
        Err(Errno::ENAMETOOLONG.into())
    }

    /// A handle on what `path` means to the caller. No link of `/proc` is followed but to the
    /// caller's own descriptors, since init may follow some that the command may not.
    pub(super) fn resolve(&self, path: &Path) -> nix::Result<OwnedFd> {
        let own = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];
        let by_descriptor = own.iter().find_map(|folder| {
            let mut parts = path.strip_prefix(folder).ok()?.iter();
            Some((format!("fd/{}", parts.next()?.to_str()?.parse::<u32>().ok()?), parts.as_path()))
        });
        let (start, rest) = by_descriptor.unwrap_or_else(|| ("cwd".into(), path));
        let start =
            open(format!("/proc/{}/{start}", self.thread()).as_str(), HANDLE, Mode::empty())?;
        self.confirm()?;
        if rest.as_os_str().is_empty() && rest != path {
            return Ok(start);
        }
        openat2(
            start,
            rest,
            OpenHow::new().flags(HANDLE).resolve(ResolveFlag::RESOLVE_NO_MAGICLINKS),
        )
    }
}
