//! Relaying between the user's terminal and the sandbox's own, so that the command never holds the
//! user's and can neither type into it nor leave it in a mess.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use nix::fcntl::{F_GETFL, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::termios::{
    LocalFlags, OutputFlags, SetArg, SpecialCharacterIndices, Termios, cfmakeraw, tcgetattr,
    tcgetsid, tcsetattr,
};
use nix::unistd::{getpgrp, getsid, tcgetpgrp, ttyname};
use rustix::termios::{tcgetwinsize, tcsetwinsize};
use sbx_launch::unix::copy_window_size;

use super::dialog::{Dialog, Outcome, Screen};
use super::{Line, is_transient, set_nonblocking, write_all};
use crate::capture::Capture;
use crate::denials::SEARCHED_BYTES;
use crate::unix::questions::{Answer, Questions};

/// How often to look for changes that raise no event: to either terminal's mode, or of foreground.
const TICK: Duration = Duration::from_millis(50);
/// More than a terminal can hold.
const MAX_LAST_OUTPUT: usize = 1 << 20;

/// What this process does with the keyboard.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keyboard {
    /// It is somebody else's, or nobody inside wants it.
    Ignored,
    /// Whole lines are passed on, and the user's terminal is left as it is.
    Lines,
    /// Every key is passed on.
    Raw,
}

pub(super) struct Relay {
    outer: File,
    inner: File,
    /// Whether input and output are both the terminal. In a pipeline it is shared with others, such
    /// as a pager, and is only taken over while the command asks for keys.
    is_exclusive: bool,
    is_stdin: bool,
    /// The last size of a terminal that is not this session's, and so sends no SIGWINCH.
    polled_size: Option<(u16, u16)>,
    keyboard: Keyboard,
    /// The user's settings, while the terminal is raw.
    saved: Option<Termios>,
    typed: Vec<u8>,
    /// What the inner terminal will echo of lines that the outer one has echoed already.
    echoed: VecDeque<u8>,
    observed: Option<Capture>,
    is_hung_up: bool,
    /// Under `--ask`, until the user has had enough.
    questions: Option<Questions>,
    screen: Screen,
    dialog: Option<Dialog>,
    /// The host of a question that is asked again once this process is continued.
    postponed: Option<String>,
    /// Until when the command's terminal is a column short, which makes it draw its screen again.
    narrow_until: Option<Instant>,
}

fn size_of(terminal: &File) -> Option<(u16, u16)> {
    tcgetwinsize(terminal).ok().map(|size| (size.ws_row, size.ws_col))
}

impl Relay {
    /// `on_terminal` says which of the three streams are.
    pub(super) fn new(
        mut outer: File,
        inner: File,
        on_terminal: [bool; 3],
        observes: bool,
        questions: Option<Questions>,
    ) -> io::Result<Self> {
        if fcntl(&outer, F_GETFL)? & OFlag::O_ACCMODE.bits() != OFlag::O_RDWR.bits() {
            let mut options = File::options();
            options.read(true).write(true).custom_flags(OFlag::O_NOCTTY.bits());
            outer = ttyname(&outer).ok().and_then(|name| options.open(name).ok()).unwrap_or(outer);
        }
        set_nonblocking(&inner)?;
        let mut relay = Self {
            polled_size: size_of(&outer).filter(|_| tcgetsid(&outer).ok() != getsid(None).ok()),
            outer,
            inner,
            is_exclusive: on_terminal[0] && on_terminal[1],
            is_stdin: on_terminal[0],
            keyboard: Keyboard::Ignored,
            saved: None,
            typed: Vec::new(),
            echoed: VecDeque::new(),
            observed: observes.then(|| Capture::new(SEARCHED_BYTES as u64)),
            is_hung_up: false,
            questions,
            screen: Screen::default(),
            dialog: None,
            postponed: None,
            narrow_until: None,
        };
        // In the background or beside a pager, the current settings are another program's.
        let is_own = relay.is_exclusive && relay.is_foreground();
        let mut settings = tcgetattr(if is_own { &relay.outer } else { &relay.inner })?;
        if !relay.is_exclusive {
            settings.output_flags.remove(OutputFlags::OPOST);
        }
        tcsetattr(&relay.inner, SetArg::TCSANOW, &settings)?;
        relay.refresh();
        Ok(relay)
    }

    fn is_foreground(&self) -> bool {
        // A terminal that is not this session's has no background.
        tcgetpgrp(&self.outer).map_or(true, |group| group == getpgrp())
    }

    /// Catches up after a resize, or after this process was stopped.
    pub(super) fn refresh(&mut self) {
        let _ = copy_window_size(&self.outer, &self.inner);
        self.choose_keyboard();
        if let Some(host) = self.postponed.take() {
            self.open_dialog(host);
        }
    }

    fn choose_keyboard(&mut self) {
        let has = |terminal: &File, flags| {
            tcgetattr(terminal).is_ok_and(|settings| settings.local_flags.contains(flags))
        };
        let keyboard = if self.is_hung_up || !self.is_foreground() {
            Keyboard::Ignored
        } else if self.is_exclusive
            || self.is_asking()
            || !has(&self.inner, LocalFlags::ICANON | LocalFlags::ECHO)
        {
            Keyboard::Raw
        } else if self.is_stdin && (self.saved.is_some() || has(&self.outer, LocalFlags::ICANON)) {
            Keyboard::Lines
        } else {
            Keyboard::Ignored
        };
        if keyboard != Keyboard::Raw {
            self.restore();
        } else if self.saved.is_none()
            && let Ok(settings) = tcgetattr(&self.outer)
        {
            let mut raw = settings.clone();
            cfmakeraw(&mut raw);
            if !self.is_exclusive {
                raw.output_flags = settings.output_flags;
            }
            self.saved = tcsetattr(&self.outer, SetArg::TCSADRAIN, &raw).ok().map(|()| settings);
        }
        self.keyboard = keyboard;
    }

    fn restore(&mut self) {
        if let Some(settings) = self.saved.take().filter(|_| self.is_foreground()) {
            let _ = tcsetattr(&self.outer, SetArg::TCSADRAIN, &settings);
        }
    }

    /// Shows the last output and gives the terminal back.
    pub(super) fn release(&mut self) {
        self.postponed = self.postponed.take().or_else(|| self.hide_dialog());
        self.show_all();
        self.restore();
        self.keyboard = Keyboard::Ignored;
    }

    fn wants_keys(&self) -> bool {
        self.keyboard != Keyboard::Ignored && self.typed.is_empty()
    }

    pub(super) fn watch<'r>(&'r self, fds: &mut Vec<PollFd<'r>>) -> Option<Duration> {
        if let Some(dialog) = &self.dialog {
            fds.push(PollFd::new(self.outer.as_fd(), PollFlags::POLLIN));
            return dialog.grace_left().map(|left| left + Duration::from_millis(1));
        }
        fds.extend(self.questions.as_ref().map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        let writing = if self.typed.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        fds.push(PollFd::new(self.inner.as_fd(), PollFlags::POLLIN | writing));
        fds.extend(self.wants_keys().then(|| PollFd::new(self.outer.as_fd(), PollFlags::POLLIN)));
        (!self.is_exclusive
            || self.keyboard != Keyboard::Raw
            || self.narrow_until.is_some()
            || self.polled_size.is_some())
        .then_some(TICK)
    }

    pub(super) fn pump(&mut self, ready: &mut impl Iterator<Item = bool>) -> Line {
        let was_hung_up = self.is_hung_up;
        if self.is_asking() {
            self.pump_dialog(ready.next() == Some(true));
        } else if self.questions.is_some() && ready.next() == Some(true) {
            match self.questions.as_ref().and_then(Questions::next) {
                Some(host) => self.open_dialog(host),
                None => self.questions = None,
            }
        } else {
            self.pump_command(ready);
        }
        if self.is_hung_up && !was_hung_up { Line::HungUp } else { Line::Open }
    }

    fn pump_command(&mut self, ready: &mut impl Iterator<Item = bool>) {
        let (has_output, has_keys) =
            (ready.next() == Some(true), self.wants_keys() && ready.next() == Some(true));
        if self.narrow_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.refresh();
        }
        if self.polled_size.is_some_and(|last| size_of(&self.outer).is_some_and(|it| it != last)) {
            self.polled_size = size_of(&self.outer);
            self.refresh();
        }
        // Before a prompt shows, so that a password is never echoed.
        if !self.is_exclusive || self.keyboard != Keyboard::Raw {
            let before = self.keyboard;
            self.choose_keyboard();
            if self.keyboard != before {
                return;
            }
        }
        if has_output {
            self.show();
        }
        if has_keys {
            self.read_keys();
        }
        if !self.typed.is_empty()
            && let Ok(written) = self.inner.write(&self.typed)
        {
            self.typed.drain(..written);
        }
    }

    fn show_all(&mut self) {
        let mut shown = 0;
        while let Some(read) = self.show().filter(|_| shown < MAX_LAST_OUTPUT) {
            shown += read;
        }
    }

    /// Shows one piece of output, and gives its size.
    fn show(&mut self) -> Option<usize> {
        let mut buffer = [0; 8192];
        let read = self.inner.read(&mut buffer).ok().filter(|read| *read > 0)?;
        let repeated = buffer[..read]
            .iter()
            .zip(&self.echoed)
            .take_while(|(shown, typed)| shown == typed)
            .count();
        self.echoed.drain(..if repeated < read { self.echoed.len() } else { repeated });
        let bytes = &buffer[repeated..read];
        self.observed.iter_mut().for_each(|observed| observed.push(bytes));
        if self.questions.is_some() {
            self.screen.follow(bytes);
        }
        let _ = write_all(&self.outer, bytes);
        Some(read)
    }

    fn read_keys(&mut self) {
        let mut buffer = [0; 4096];
        match self.outer.read(&mut buffer) {
            Err(error) if is_transient(&error) => {}
            Ok(0) if self.keyboard == Keyboard::Lines && tcgetattr(&self.outer).is_ok() => {
                let settings = tcgetattr(&self.inner).ok();
                self.typed.extend(settings.map(|settings| {
                    settings.control_chars[SpecialCharacterIndices::VEOF as usize]
                }));
            }
            Ok(0) | Err(_) => (self.is_hung_up, self.keyboard) = (true, Keyboard::Ignored),
            Ok(read) => {
                self.typed.extend(&buffer[..read]);
                self.echoed
                    .extend(buffer[..read].iter().filter(|_| self.keyboard == Keyboard::Lines));
            }
        }
    }

    /// Gives the terminal back, and the end of what was shown if that was observed.
    pub(super) fn finish(mut self) -> Vec<u8> {
        self.release();
        self.observed.take().map(|observed| observed.finish().0).unwrap_or_default()
    }
}

/// Questions for the user.
impl Relay {
    pub(super) fn is_asking(&self) -> bool {
        self.dialog.is_some()
    }

    fn open_dialog(&mut self, host: String) {
        if self.is_hung_up || !self.is_foreground() {
            return self.close_dialog(Outcome::Answered(Answer::No));
        }
        // So that no frame of the command's is cut in two.
        self.show_all();
        let dialog = self.dialog.insert(Dialog::new(host));
        let _ = write_all(&self.outer, (self.screen.leave() + &dialog.drawn()).as_bytes());
        self.choose_keyboard();
    }

    fn pump_dialog(&mut self, has_keys: bool) {
        let (Some(dialog), mut keys) = (&mut self.dialog, [0; 4096]) else { return };
        let length = match has_keys.then(|| self.outer.read(&mut keys)) {
            Some(Ok(length @ 1..)) => length,
            Some(Err(error)) if is_transient(&error) => 0,
            Some(_) => {
                self.is_hung_up = true;
                return self.close_dialog(Outcome::Dismissed);
            }
            None => 0,
        };
        let before = dialog.drawn();
        match dialog.take_keys(&keys[..length]) {
            Some(outcome) => self.close_dialog(outcome),
            None if dialog.drawn() != before => {
                _ = write_all(&self.outer, dialog.drawn().as_bytes())
            }
            None => {}
        }
    }

    /// Gives the host that it asked about.
    fn hide_dialog(&mut self) -> Option<String> {
        let host = self.dialog.take()?.into_host();
        let _ = write_all(&self.outer, self.screen.come_back().as_bytes());
        self.choose_keyboard();
        // Most programs only draw everything again if the size has really changed.
        if let Some(mut size) =
            tcgetwinsize(&self.inner).ok().filter(|_| self.screen.is_alternate())
        {
            size.ws_col = if size.ws_col > 1 { size.ws_col - 1 } else { 79 };
            self.narrow_until =
                tcsetwinsize(&self.inner, size).ok().map(|()| Instant::now() + 4 * TICK);
        }
        Some(host)
    }

    fn close_dialog(&mut self, outcome: Outcome) {
        self.hide_dialog();
        match (outcome, &self.questions) {
            (Outcome::Answered(answer), Some(questions)) => questions.answer(answer),
            _ => self.questions = None,
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.close_dialog(Outcome::Dismissed);
        self.restore();
    }
}
