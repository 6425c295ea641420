//! Running a command to its end, and asserting on what it did.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output};

/// A command that has ended.
#[derive(Debug, Clone)]
pub struct Ran {
    /// What was run, for messages.
    pub command: String,
    /// The exit code, or minus the signal that ended it.
    pub code: i32,
    /// Standard output.
    pub stdout: String,
    /// Standard error.
    pub stderr: String,
}

/// Adds [`run`](Run::run) to `Command`.
pub trait Run {
    /// Runs the command and collects its output.
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    #[track_caller]
    fn run(&mut self) -> Ran {
        let command = format!("{:?} {:?}", self.get_program(), self.get_args().collect::<Vec<_>>());
        Ran::of(command, &self.output().expect("the program starts"))
    }
}

impl Ran {
    pub(crate) fn of(command: String, output: &Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let code =
            output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap_or(-1);
        Self { command, code, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Asserts success, and gives standard output without its last line end.
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    /// Asserts that the command itself ran and failed.
    #[track_caller]
    pub fn fails(self) -> Self {
        assert!(self.code > 0 && !(124..=127).contains(&self.code), "{self:#?}");
        self
    }

    /// Asserts that sbx refused, in one message that holds each of `words`.
    #[track_caller]
    pub fn refuses(self, words: &[&str]) -> Self {
        assert!(self.code == 125 && self.stderr.matches("sbx: ").count() == 1, "{self:#?}");
        words.iter().fold(self, |ran, word| ran.says(word))
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// Standard output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}
