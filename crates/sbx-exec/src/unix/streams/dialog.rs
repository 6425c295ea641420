//! Asking the user about a host, on a screen of sbx's own. Meanwhile the relay shows nothing of the
//! command's and passes it no key.

use std::time::{Duration, Instant};

use anstyle_parse::{Params, Parser, Perform};

use crate::unix::questions::Answer;

/// For this long, keys are taken to be meant for what was on the screen before.
const GRACE: Duration = Duration::from_millis(400);

/// Ends any sequence that the command has left open, any hold on drawing, and any diversion to a printer.
const INTERRUPT: &str = "\x18\x1b\\\x1b[4i\x1b[?2026l";
/// The command may have made the default colours, or these two, the same.
const WHITE_ON_BLACK: &str = "\x1b]104;16;231\x1b\\\x1b[38;5;231;48;5;16m";
/// Plain text on an empty screen, whatever the command has set: no colours, other characters,
/// margins or cut lines.
const CLEAR: &str = "\x1b[0m\x1b(B\x0f\x1b[?69l\x1b[?6l\x1b[r\x1b[?7h\x1b[H\x1b[2J";
const ALTERNATE_SCREEN: (&str, &str) = ("\x1b[?1049h", "\x1b[?1049l");
/// For terminals that can be told to send keys as sequences.
const PLAIN_KEYS: (&str, &str) = ("\x1b[>0u", "\x1b[<u");

/// What the command has made of the terminal, as far as it must be put back.
#[derive(Default)]
pub(super) struct Screen {
    parser: Parser,
    modes: Modes,
}

#[derive(Default)]
struct Modes {
    is_alternate: bool,
    /// The parameters of the scrolling region.
    region: Vec<u16>,
}

impl Screen {
    pub(super) fn follow(&mut self, output: &[u8]) {
        output.iter().for_each(|&byte| self.parser.advance(&mut self.modes, byte));
    }

    /// Whether a dialog takes the place of the command's screen, which must then be drawn again.
    pub(super) fn is_alternate(&self) -> bool {
        self.modes.is_alternate
    }

    /// What to write before a dialog.
    pub(super) fn leave(&self) -> String {
        let switch = if self.is_alternate() { "" } else { ALTERNATE_SCREEN.0 };
        format!("{INTERRUPT}{switch}{}", PLAIN_KEYS.0)
    }

    /// What to write after it.
    pub(super) fn come_back(&self) -> String {
        let region: Vec<_> = self.modes.region.iter().map(u16::to_string).collect();
        let switch = if self.is_alternate() { "" } else { ALTERNATE_SCREEN.1 };
        format!("{}{CLEAR}\x1b[{}r{switch}", PLAIN_KEYS.1, region.join(";"))
    }
}

impl Perform for Modes {
    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], _: bool, action: u8) {
        let mut numbers = params.iter().flatten().copied();
        match (intermediates, action) {
            (b"?", b'h' | b'l') if numbers.any(|mode| [47, 1047, 1049].contains(&mode)) => {
                self.is_alternate = action == b'h';
            }
            (b"", b'r') => self.region = params.iter().flatten().copied().collect(),
            _ => {}
        }
    }
}

pub(super) struct Dialog {
    host: String,
    opened: Instant,
    /// The command can have the terminal answer a query, but only ever inside an escape sequence.
    parser: Parser,
    input: Input,
}

#[derive(Default)]
struct Input {
    is_open: bool,
    line: String,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Answered(Answer),
    /// No, and to every later question too.
    Dismissed,
}

impl Dialog {
    pub(super) fn new(host: String) -> Self {
        Self { host, opened: Instant::now(), parser: Parser::default(), input: Input::default() }
    }

    pub(super) fn into_host(self) -> String {
        self.host
    }

    /// How long it is until it takes an answer.
    pub(super) fn grace_left(&self) -> Option<Duration> {
        (!self.input.is_open).then(|| GRACE.saturating_sub(self.opened.elapsed()))
    }

    pub(super) fn take_keys(&mut self, keys: &[u8]) -> Option<Outcome> {
        keys.iter().for_each(|&byte| self.parser.advance(&mut self.input, byte));
        self.input.is_open |= keys.is_empty() && self.opened.elapsed() >= GRACE;
        self.input.outcome
    }

    pub(super) fn drawn(&self) -> String {
        let question = format!(
            "{CLEAR}{WHITE_ON_BLACK}sbx: the command wants to connect to\n\n    {}\n\n",
            self.host
        );
        let choices = format!(
            "  o  once: until this run ends\n  a  always: in this project\n  n  no\n  Ctrl-C: no, and ask no more\n\nType a letter and press Enter: {}",
            self.input.line
        );
        (question + if self.input.is_open { &choices } else { "" }).replace('\n', "\r\n")
    }
}

impl Perform for Input {
    fn print(&mut self, key: char) {
        const LONGEST_LINE: usize = 40;
        match key {
            '\x7f' => _ = self.line.pop(),
            ' '..='~' if self.is_open && self.line.len() < LONGEST_LINE => self.line.push(key),
            _ => {}
        }
    }

    fn execute(&mut self, key: u8) {
        let outcome = match key {
            _ if !self.is_open => None,
            b'\x08' => self.line.pop().and(None),
            b'\x03' | b'\x04' => Some(Outcome::Dismissed),
            b'\r' | b'\n' => match std::mem::take(&mut self.line).trim().to_lowercase().as_str() {
                "o" | "once" => Some(Outcome::Answered(Answer::Once)),
                "a" | "always" => Some(Outcome::Answered(Answer::Always)),
                "n" | "no" => Some(Outcome::Answered(Answer::No)),
                _ => None,
            },
            _ => None,
        };
        self.outcome = self.outcome.or(outcome);
    }
}
