//! Running a snippet of Python, Node or bash, and getting its value back.
//!
//! The source and input travel on standard input, so they are in no command line and no named
//! file. The value comes back on standard output between two copies of a random marker.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io::{Seek, Write};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use sbx_exec::{Command, Error, ErrorKind, Outcome};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

/// What a snippet is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    /// Run by `python3`.
    Python,
    /// Run by `node`.
    Node,
    /// Run by `bash`.
    Bash,
}

/// A snippet with its input.
pub struct Snippet {
    language: Language,
    marker: String,
    payload: String,
}

/// What `sbx code` prints. The value stays text, so large numbers keep every digit.
#[derive(serde::Serialize)]
pub struct Document {
    version: u32,
    /// What the snippet gave.
    pub value: Option<Box<RawValue>>,
    /// The run's result.
    pub result: Value,
}

impl Document {
    /// For a snippet that could not be run.
    pub fn of_error(error: &Error) -> Self {
        let result = serde_json::from_str(&sbx_exec::error_to_json(error)).unwrap_or_default();
        Self { version: 1, value: None, result }
    }

    /// The document as one line.
    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

impl Snippet {
    /// `input` is the text of a JSON object, whose keys become variables.
    pub fn new(language: Language, source: &str, input: Option<&str>) -> Result<Self, Error> {
        let source = source.replace("\r\n", "\n");
        let input = input.unwrap_or("{}");
        let variables: Map<String, Value> = serde_json::from_str(input).map_err(|cause| {
            let message = format!("the input is not a JSON object: {cause}");
            Error::new(ErrorKind::Invalid, message, r#"write one such as {"count": 3}"#)
        })?;
        let marker = format!("<sbx-value-{:016x}>", RandomState::new().hash_one(0));
        let payload = match language {
            Language::Bash => bash_payload(&marker, &variables, &source)?,
            _ => format!("[{}, {}, {input}]", json!(marker), json!(source)),
        };
        Ok(Self { language, marker, payload })
    }

    /// The command to run with `output()`. `script` makes a command from a shell script.
    pub fn command(&self, script: impl Fn(&OsStr) -> Command) -> Result<Command, Error> {
        let (program, flag, runner, name) = match self.language {
            Language::Python => ("python3", "-c", include_str!("runner.py"), ""),
            Language::Node => ("node", "-e", include_str!("runner.js"), ""),
            Language::Bash => ("bash", "-c", include_str!("runner.bash"), "snippet"),
        };
        let line = format!(
            "command -v {program} >/dev/null || \
             {{ echo 'sbx: {program} was not found in the sandbox; install it there' >&2; exit 127; }}\n\
             exec {program} {flag} {} {name}",
            quote(runner)
        );
        let mut command = script(line.as_ref());
        command.stdin(unnamed_file(&self.payload)?);
        Ok(command)
    }

    /// The value and the run's result. A snippet that failed has the value `null`.
    pub fn document(&self, outcome: &Outcome) -> Document {
        let mut result: Value = serde_json::from_str(&outcome.to_json()).unwrap_or_default();
        let (printed, given) = split(outcome.stdout(), self.marker.as_bytes());
        let text = String::from_utf8_lossy(&printed);
        result["stdout"] = json!(text);
        if result.get("stdout_base64").is_some() {
            result["stdout_base64"] = json!(BASE64.encode(&printed));
        }
        let value = match given {
            _ if !outcome.success() => None,
            Given::Nothing => to_raw_value(text.trim()).ok(),
            Given::Whole(bytes) if self.language == Language::Bash => {
                to_raw_value(&String::from_utf8_lossy(bytes)).ok()
            }
            Given::Whole(bytes) => serde_json::from_slice(bytes).ok(),
            Given::Cut => None,
        };
        if outcome.success()
            && value.is_none()
            && let Some(warnings) = result["warnings"].as_array_mut()
        {
            warnings.push(json!("the snippet's value was cut short; allow more with --max-output"));
        }
        Document { version: 1, value, result }
    }
}

enum Given<'a> {
    Nothing,
    Whole(&'a [u8]),
    Cut,
}

/// What the snippet printed, and its value. A frame is `MARKER LENGTH:VALUE MARKER`, without spaces.
fn split<'a>(stdout: &'a [u8], marker: &[u8]) -> (Vec<u8>, Given<'a>) {
    let is_marker = |window: &[u8]| window == marker;
    let mut windows = stdout.windows(marker.len());
    let Some(first) = windows.clone().position(is_marker) else {
        return (stdout.to_vec(), Given::Nothing);
    };
    let Some(last) = windows.rposition(is_marker).filter(|last| *last > first) else {
        return ([&stdout[..first], &stdout[first + marker.len()..]].concat(), Given::Cut);
    };
    let mut parts = stdout[first + marker.len()..last].splitn(2, |&byte| byte == b':');
    let given = match (parts.next(), parts.next()) {
        (Some(length), Some(value)) if length == value.len().to_string().as_bytes() => {
            Given::Whole(value)
        }
        _ => Given::Cut,
    };
    ([&stdout[..first], &stdout[last + marker.len()..]].concat(), given)
}

/// The lines that set the variables, a NUL, and the source.
fn bash_payload(
    marker: &str,
    variables: &Map<String, Value>,
    source: &str,
) -> Result<String, Error> {
    let mut prelude = format!("__sbx_marker={}\n", quote(marker));
    for (name, value) in variables {
        if !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            let message = format!("the input's key {name:?} cannot be a variable in bash");
            return Err(Error::new(ErrorKind::Invalid, message, "use letters, digits and `_`"));
        }
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        prelude += &format!("export {name}={}\n", quote(&text));
    }
    if prelude.contains('\0') || source.contains('\0') {
        let message = "bash cannot take a NUL byte in its source or input";
        return Err(Error::new(ErrorKind::Invalid, message, "encode the data, or use python"));
    }
    Ok(format!("{prelude}\0{source}"))
}

/// `text` as one word of any shell.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A command's standard input, which nobody has to feed.
pub fn unnamed_file(contents: impl AsRef<[u8]>) -> Result<std::fs::File, Error> {
    let filled = tempfile::tempfile().and_then(|mut file| {
        file.write_all(contents.as_ref())?;
        file.rewind().map(|()| file)
    });
    filled.map_err(|cause| {
        let message = format!("cannot pass the input on: {cause}");
        Error::new(ErrorKind::Setup, message, "set TMPDIR to a writable folder")
    })
}
