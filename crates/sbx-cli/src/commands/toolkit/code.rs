//! `sbx code`.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sbx_exec::{Error, ErrorKind};
use sbx_project::Purpose;
use sbx_project::snippet::{Document, Language, Snippet};

use crate::options::SandboxOptions;
use crate::output;

const MAX_MIB: u64 = 64;

#[derive(clap::Args)]
pub(crate) struct Code {
    /// The snippet's language
    #[arg(long, value_name = "LANGUAGE", value_parser = language())]
    lang: Language,
    /// A JSON object whose keys become variables; `-` is standard input
    #[arg(long, value_name = "JSON_FILE")]
    input: Option<PathBuf>,
    /// The snippet; `-` is standard input
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    options: SandboxOptions,
}

fn language() -> impl TypedValueParser<Value = Language> {
    PossibleValuesParser::new(["python", "node", "bash"])
        .try_map(|name| serde_json::from_value(name.into()))
}

impl Code {
    /// Prints one document, even if nothing could be run.
    pub(super) fn execute(self) -> Result<i32, Error> {
        let (document, status) = match self.run() {
            Ok((document, code)) => (document, Ok(code)),
            Err(error) => (Document::of_error(&error), Err(error)),
        };
        output::print(document.text())?;
        status
    }

    fn run(&self) -> Result<(Document, i32), Error> {
        if self.file == Path::new("-") && self.input.as_ref() == Some(&self.file) {
            let message = "the snippet and its input cannot both be standard input";
            return Err(Error::new(ErrorKind::Invalid, message, "put one of them in a file"));
        }
        let input = self.input.as_deref().map(read).transpose()?;
        let snippet = Snippet::new(self.lang, &read(&self.file)?, input.as_deref())?;
        let prepared = self.options.open()?.prepare(Purpose::Run)?;
        let mut command = snippet.command(|script| prepared.sandbox().script(script))?;
        let outcome = prepared.finish(command.foreground(true).output())?;
        Ok((snippet.document(&outcome), outcome.exit_code()))
    }
}

fn read(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let mut fill = |source: &mut dyn Read| source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes);
    let read = match path == Path::new("-") {
        true => fill(&mut io::stdin()),
        false => std::fs::File::open(path).and_then(|mut file| fill(&mut file)),
    };
    let length = read.map_err(|cause| {
        let message = format!("cannot read {path:?}: {cause}");
        Error::new(ErrorKind::MissingPath, message, "name a file, or `-` for standard input")
    })?;
    if length as u64 > MAX_MIB << 20 {
        let message = format!("{path:?} is larger than {MAX_MIB} MiB");
        let hint = "keep the data in a file in the project, and let the snippet read it";
        return Err(Error::new(ErrorKind::Invalid, message, hint));
    }
    sbx_config::decode(&path.to_string_lossy(), &bytes).map(String::from)
}
