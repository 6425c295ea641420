//! What `run` and `exec` are to run: a program with its arguments, or a script.

use std::ffi::{OsStr, OsString};

use sbx_exec::Command;

#[derive(clap::Args, Debug, Default, PartialEq)]
pub(crate) struct CommandLine {
    /// Run SCRIPT with bash, or with sh where there is no bash
    #[arg(
        short = 'c',
        value_name = "SCRIPT",
        allow_hyphen_values = true,
        conflicts_with = "command"
    )]
    script: Option<OsString>,
    /// The program and its arguments; flags after it are its own
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, required_unless_present = "script")]
    command: Vec<OsString>,
}

impl CommandLine {
    /// The words of a line that has no other flag. Describing the flags to clap takes a twentieth
    /// of a whole run, which such a line can skip.
    pub(crate) fn without_flags(words: &[OsString]) -> Option<Self> {
        let command = match words {
            [flag, script] if flag == "-c" && script != "--" => {
                return Some(Self { script: Some(script.clone()), command: Vec::new() });
            }
            [end, command @ ..] if end == "--" => command,
            [program, ..] if !program.as_encoded_bytes().starts_with(b"-") => words,
            _ => return None,
        };
        (!command.is_empty()).then(|| Self { script: None, command: command.to_vec() })
    }

    #[cfg(unix)]
    pub(crate) fn words(&self) -> impl Iterator<Item = &OsString> {
        self.script.iter().chain(&self.command)
    }

    /// The command, from whichever of the two makers fits.
    pub(crate) fn make(
        &self,
        program: impl FnOnce(&OsStr) -> Command,
        script: impl FnOnce(&OsStr) -> Command,
    ) -> Command {
        let Some((name, args)) = self.command.split_first() else {
            return script(self.script.as_deref().unwrap_or_default());
        };
        let mut command = program(name);
        command.args(args);
        command
    }
}

#[test]
fn a_line_without_flags_is_read_as_clap_reads_it() {
    use clap::{Args, FromArgMatches};
    let alphabet = ["--", "-c", "-", "", "x", "--json", "-h", "help"];
    let mut lines = vec![Vec::<OsString>::new()];
    let mut shortcuts = 0;
    while let Some(line) = lines.pop() {
        if let Some(read) = CommandLine::without_flags(&line) {
            let parser =
                super::run::Run::augment_args(clap::Command::new("run").no_binary_name(true));
            let parsed =
                parser.try_get_matches_from(&line).map(|it| CommandLine::from_arg_matches(&it));
            assert_eq!(parsed.and_then(|it| it).ok(), Some(read), "{line:?}");
            shortcuts += 1;
        }
        if line.len() < 3 {
            lines.extend(alphabet.map(|word| [line.as_slice(), &[word.into()]].concat()));
        }
    }
    assert!(shortcuts > 100);
}
