//! A few large pipes, lent to whichever connections are moving bulk data, for `splice`.

use std::io::{self, PipeReader, PipeWriter};
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use crate::sync::lock;

/// Pipe space is rationed per user, so a pipe for every connection would starve other programs.
const MAX_PIPES: usize = if cfg!(target_os = "linux") { 8 } else { 0 };
const PIPE_SIZE: usize = 1024 * 1024;

type Ends = (PipeReader, PipeWriter);

#[derive(Default)]
pub(crate) struct Pipes(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    idle: Vec<Ends>,
    lent: usize,
}

impl Pipes {
    pub(crate) fn take(self: &Arc<Self>) -> Option<Pipe> {
        let mut pool = lock(&self.0);
        if pool.lent == MAX_PIPES {
            return None;
        }
        let ends = pool.idle.pop().or_else(large_pipe)?;
        pool.lent += 1;
        Some(Pipe { pool: Arc::clone(self), ends: Some(ends), queued: 0 })
    }
}

pub(crate) struct Pipe {
    pool: Arc<Pipes>,
    /// Only `drop` takes them.
    ends: Option<Ends>,
    queued: usize,
}

impl Pipe {
    fn ends(&self) -> io::Result<&Ends> {
        self.ends.as_ref().ok_or_else(|| io::ErrorKind::BrokenPipe.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queued == 0
    }

    pub(crate) fn fill(&mut self, from: &TcpStream) -> io::Result<usize> {
        self.queued = splice(from, &self.ends()?.1, PIPE_SIZE)?;
        Ok(self.queued)
    }

    pub(crate) fn drain(&mut self, to: &TcpStream) -> io::Result<()> {
        self.queued -= splice(&self.ends()?.0, to, self.queued)?;
        Ok(())
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool.0);
        pool.lent -= 1;
        // Bytes left in it must never reach another connection.
        pool.idle.extend(self.ends.take().filter(|_| self.queued == 0));
    }
}

fn large_pipe() -> Option<Ends> {
    let ends = io::pipe().ok()?;
    // Past the user's pipe quota the pipe stays small, which is only slower.
    #[cfg(target_os = "linux")]
    let _ = nix::fcntl::fcntl(&ends.1, nix::fcntl::FcntlArg::F_SETPIPE_SZ(PIPE_SIZE as i32));
    Some(ends)
}

#[cfg(target_os = "linux")]
fn splice(from: impl AsFd, to: impl AsFd, length: usize) -> io::Result<usize> {
    let flags = nix::fcntl::SpliceFFlags::SPLICE_F_NONBLOCK;
    Ok(nix::fcntl::splice(from, None, to, None, length, flags)?)
}

#[cfg(not(target_os = "linux"))]
fn splice(_: impl AsFd, _: impl AsFd, _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}
