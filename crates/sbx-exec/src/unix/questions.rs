//! The way from a connection that waits, on a thread of the proxy, to the terminal's relay and back.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use sbx_policy::egress::AllowRule;

use crate::context::Context;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Answer {
    Once,
    Always,
    No,
}

/// The proxy's end. It has one question at a time.
pub(super) struct Asker(UnixStream);

/// The terminal's end. Once it is dropped, every answer is no.
pub(super) struct Questions(UnixStream);

pub(super) fn channel() -> io::Result<(Asker, Questions)> {
    UnixStream::pair().map(|(one, other)| (Asker(one), Questions(other)))
}

impl Asker {
    /// `context`, with its questions put to the terminal.
    pub(super) fn answering_for(self, context: &Context) -> Context {
        let keep = context.on_always.clone();
        let ask = move |rule: &AllowRule| {
            let answer = self.ask(&rule.to_string());
            if answer == Answer::Always {
                keep(rule);
            }
            answer != Answer::No
        };
        Context { ask: Some(Arc::new(ask)), ..context.clone() }
    }

    fn ask(&self, host: &str) -> Answer {
        let (mut socket, mut byte) = (&self.0, [Answer::No as u8]);
        let _ =
            socket.write_all(format!("{host}\n").as_bytes()).and_then(|()| socket.read(&mut byte));
        [Answer::Once, Answer::Always]
            .into_iter()
            .find(|it| [*it as u8] == byte)
            .unwrap_or(Answer::No)
    }
}

impl Questions {
    /// The host that is asked about, once this is readable. `None` if the proxy has gone.
    pub(super) fn next(&self) -> Option<String> {
        BufReader::new(&self.0).lines().next()?.ok()
    }

    pub(super) fn answer(&self, answer: Answer) {
        let _ = (&self.0).write_all(&[answer as u8]);
    }
}

impl AsFd for Questions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Questions {
    /// A forked process may have a copy.
    fn drop(&mut self) {
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
