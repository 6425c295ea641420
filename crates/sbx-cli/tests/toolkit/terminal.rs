//! A person at a terminal.

use std::io::Write;
use std::process::Stdio;

use sbx_testkit::{Background, wait_until};

use crate::world::World;

pub(crate) struct Terminal<'a> {
    world: &'a World,
    process: Background,
    /// How much of the screen has been answered.
    seen: usize,
}

impl<'a> Terminal<'a> {
    /// Needs `script`.
    pub(crate) fn start(world: &'a World, line: &str) -> Self {
        let screen = std::fs::File::create(world.path("screen")).unwrap();
        let mut command = world.command("script");
        command.env("TERM", "xterm").args(["-qefc", &format!("$SBX_TEST_BIN {line}"), "/dev/null"]);
        let child = command.stdin(Stdio::piped()).stdout(screen).spawn().unwrap();
        Self { world, process: child.into(), seen: 0 }
    }

    pub(crate) fn wait_for(&mut self, text: &str) {
        wait_until(text, || self.world.read("screen")[self.seen..].contains(text));
        self.seen = self.world.read("screen").len();
    }

    pub(crate) fn type_line(&mut self, text: &str) {
        writeln!(self.process.child().stdin.as_ref().unwrap(), "{text}").unwrap();
    }

    pub(crate) fn answer(&mut self, question: &str, text: &str) {
        self.wait_for(question);
        self.type_line(text);
    }

    /// Asserts the exit code, and gives all that was shown.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> String {
        let (ran, screen) = (self.process.finish(), self.world.read("screen"));
        assert_eq!(ran.code, code, "{screen}");
        screen
    }
}
