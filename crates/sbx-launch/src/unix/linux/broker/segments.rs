//! System V shared memory, which PostgreSQL cannot do without. The command gets only the segments
//! that the broker has made for it, and they go with the sandbox.

use std::io;

use nix::errno::Errno;
use nix::unistd::Pid;

use super::call::{Answer, Call};

/// The whole host has 4,096 by default.
const MOST: usize = 256;
const MODE: i32 = 0o777;

#[derive(Default)]
pub(super) struct Segments(Vec<i32>);

impl Segments {
    /// `shmget`.
    pub(super) fn get(&mut self, call: &Call) -> io::Result<Answer> {
        let (key, flags) = (call.int(0), call.int(2));
        // SAFETY: the call takes no pointers.
        let get = |flags| Errno::result(unsafe { libc::shmget(key, call.arg(1) as usize, flags) });
        if key == libc::IPC_PRIVATE || flags & libc::IPC_CREAT != 0 {
            self.0.retain(|id| is_made_here(*id));
            if self.0.len() == MOST {
                return Err(Errno::ENOSPC.into());
            }
            match get(flags & !MODE | 0o600 | libc::IPC_EXCL) {
                Err(Errno::EEXIST) if flags & libc::IPC_EXCL == 0 => {}
                made => return Ok(Answer::Value(made.inspect(|id| self.0.push(*id))?.into())),
            }
        }
        let id = get(0)?;
        if self.has(id) { Ok(Answer::Value(id.into())) } else { Err(Errno::EACCES.into()) }
    }

    /// `shmat`. The segment is named by a number, which the command cannot change any more.
    pub(super) fn attach(&self, call: &Call) -> io::Result<Answer> {
        if self.has(call.int(0)) { Ok(Answer::Continue) } else { Err(Errno::EINVAL.into()) }
    }

    /// `shmctl`. Its other commands list the host's segments, or could keep one from being removed.
    pub(super) fn control(&self, call: &Call) -> io::Result<Answer> {
        match call.int(1) {
            libc::IPC_STAT | libc::IPC_RMID => self.attach(call),
            _ => Err(Errno::EPERM.into()),
        }
    }

    fn has(&self, id: i32) -> bool {
        self.0.contains(&id) && is_made_here(id)
    }
}

/// The id of a segment that has gone can come back as another's.
fn is_made_here(id: i32) -> bool {
    // SAFETY: it is plain integers, for which all zeroes is a valid value.
    let mut about: libc::shmid_ds = unsafe { std::mem::zeroed() };
    // SAFETY: IPC_STAT writes one shmid_ds.
    let exists = unsafe { libc::shmctl(id, libc::IPC_STAT, &raw mut about) } == 0;
    exists && about.shm_cpid == Pid::this().as_raw()
}

impl Drop for Segments {
    fn drop(&mut self) {
        for &id in self.0.iter().filter(|id| is_made_here(**id)) {
            // SAFETY: IPC_RMID takes no buffer.
            unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        }
    }
}
