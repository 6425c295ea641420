//! Telling the owner what was refused.

use std::collections::HashSet;
use std::io::{PipeWriter, Write};

use crate::setup::Refusal;
use crate::unix::sys::tty::unread_bytes;

/// The owner reads the pipe only when a command has ended. What does not fit is dropped.
const MOST_UNREAD: usize = 64;

pub(super) struct Refusals {
    pipe: Option<PipeWriter>,
    unread: HashSet<Refusal>,
}

impl Refusals {
    pub(super) fn new(pipe: Option<PipeWriter>) -> Self {
        Self { pipe, unread: HashSet::new() }
    }

    pub(super) fn tell(&mut self, refusal: Refusal) {
        let Some(pipe) = &mut self.pipe else { return };
        if unread_bytes(&*pipe).is_ok_and(|count| count == 0) {
            self.unread.clear();
        }
        let record = refusal.to_record();
        if self.unread.len() < MOST_UNREAD && self.unread.insert(refusal) {
            let _ = pipe.write(record.as_bytes());
        }
    }
}
