//! Telling the owner which addresses were refused, one a line.

use std::collections::HashSet;
use std::io::{PipeWriter, Write};
use std::net::SocketAddr;

use crate::unix::sys::tty::unread_bytes;

/// So few lines fit into the smallest pipe, which the owner reads only when a command has ended.
const MOST_UNREAD: usize = 64;

pub(super) struct Refusals {
    pipe: PipeWriter,
    unread: HashSet<SocketAddr>,
}

impl Refusals {
    pub(super) fn new(pipe: PipeWriter) -> Self {
        Self { pipe, unread: HashSet::new() }
    }

    pub(super) fn tell(&mut self, address: SocketAddr) {
        if unread_bytes(&self.pipe).is_ok_and(|count| count == 0) {
            self.unread.clear();
        }
        if self.unread.len() < MOST_UNREAD && self.unread.insert(address) {
            let _ = self.pipe.write(format!("{address}\n").as_bytes());
        }
    }
}
