//! The result as a JSON document.

use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, io};

use base64::Engine as _;
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD as BASE64;
use sbx_policy::{EngineChoice, Error, ErrorKind, Rating};
use serde::{Deserialize, Serialize};

use crate::{Denial, HeldChange, Outcome, Status, Usage, error_exit_code};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Document<Stream = String> {
    version: u32,
    status: StatusName,
    exit_code: i32,
    signal: Option<i32>,
    duration_ms: f64,
    engine: Option<String>,
    stdout: Stream,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stdout_base64: Option<Stream>,
    stderr: Stream,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stderr_base64: Option<Stream>,
    truncated: bool,
    enforcement: BTreeMap<String, RatingEntry>,
    denials: Vec<DenialEntry>,
    warnings: Vec<String>,
    usage: Option<UsageEntry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<ChangeEntry>>,
    error: Option<ErrorEntry>,
}

#[derive(Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct ChangeEntry {
    path: String,
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    guard: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    conflict: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StatusName {
    Exited,
    Signaled,
    TimedOut,
    OutOfMemory,
    OutOfDisk,
    #[default]
    Error,
}

#[derive(Serialize, Deserialize)]
struct RatingEntry {
    level: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gap: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct DenialEntry {
    kind: String,
    target: String,
    hint: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    inferred: bool,
}

#[derive(Serialize, Deserialize)]
struct UsageEntry {
    cpu_ms: f64,
    peak_memory_bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct ErrorEntry {
    kind: String,
    message: String,
    hint: String,
}

fn to_millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

fn from_millis(millis: f64) -> Duration {
    Duration::try_from_secs_f64(millis / 1000.0).unwrap_or_default()
}

/// Output that is encoded as it is written, since a copy could take several times its size.
enum Encoded<'a> {
    Text(&'a [u8]),
    Base64(&'a [u8]),
}

impl fmt::Display for Encoded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(bytes) => bytes.utf8_chunks().try_for_each(|chunk| {
                f.write_str(chunk.valid())?;
                f.write_str(if chunk.invalid().is_empty() { "" } else { "\u{fffd}" })
            }),
            Self::Base64(bytes) => Base64Display::new(bytes, &BASE64).fmt(f),
        }
    }
}

impl Serialize for Encoded<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The text, and the exact bytes if it is not UTF-8.
fn encode(bytes: &[u8]) -> (Encoded<'_>, Option<Encoded<'_>>) {
    (Encoded::Text(bytes), std::str::from_utf8(bytes).is_err().then_some(Encoded::Base64(bytes)))
}

fn decode(text: String, exact: Option<String>) -> Vec<u8> {
    exact.and_then(|exact| BASE64.decode(exact).ok()).unwrap_or_else(|| text.into())
}

impl<Stream: Serialize> Document<Stream> {
    fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// The JSON document that `sbx run --json` prints when the command could not be run.
pub fn error_to_json(error: &Error) -> String {
    let entry = ErrorEntry {
        kind: error.kind().as_str().into(),
        message: error.message().into(),
        hint: error.hint().into(),
    };
    Document::<String> {
        version: VERSION,
        exit_code: error_exit_code(error),
        error: Some(entry),
        ..Document::default()
    }
    .text()
}

impl Outcome {
    /// Lists the paths that are held for review in the JSON document.
    #[must_use]
    pub fn with_changes(self, changes: impl IntoIterator<Item = HeldChange>) -> Self {
        Self { changes: Some(changes.into_iter().collect()), ..self }
    }

    /// Adds a warning about what happened after the command.
    #[must_use]
    pub fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// The JSON document that `sbx run --json` prints.
    pub fn to_json(&self) -> String {
        self.document().text()
    }

    /// Writes [`to_json`](Self::to_json) in small pieces, with no copy of the output in memory.
    pub fn write_json(&self, out: impl io::Write) -> io::Result<()> {
        Ok(serde_json::to_writer(out, &self.document())?)
    }

    fn document(&self) -> Document<Encoded<'_>> {
        let ((stdout, stdout_base64), (stderr, stderr_base64)) =
            (encode(&self.stdout), encode(&self.stderr));
        let ratings = self.enforcement.iter().map(|(guarantee, rating)| {
            (
                guarantee.to_string(),
                RatingEntry {
                    level: rating.level().to_string(),
                    gap: rating.gap().map(Into::into),
                },
            )
        });
        Document {
            version: VERSION,
            status: match self.status {
                Status::Exited(_) => StatusName::Exited,
                Status::Signaled(_) => StatusName::Signaled,
                Status::TimedOut => StatusName::TimedOut,
                Status::OutOfMemory => StatusName::OutOfMemory,
                Status::OutOfDisk => StatusName::OutOfDisk,
            },
            exit_code: self.exit_code(),
            signal: self.signal,
            duration_ms: to_millis(self.duration),
            engine: Some(self.engine.to_string()),
            stdout,
            stdout_base64,
            stderr,
            stderr_base64,
            truncated: self.truncated,
            enforcement: ratings.collect(),
            denials: self.denials.iter().cloned().map(DenialEntry::of).collect(),
            warnings: self.warnings.clone(),
            usage: self.usage.map(|usage| UsageEntry {
                cpu_ms: to_millis(usage.cpu_time),
                peak_memory_bytes: usage.peak_memory,
            }),
            changes: self.changes.clone().map(|changes| {
                let entry = |HeldChange { path, kind, guard, conflict }| ChangeEntry {
                    path,
                    kind,
                    guard,
                    conflict,
                };
                changes.into_iter().map(entry).collect()
            }),
            error: None,
        }
    }
}

/// Reads the result that another sbx process wrote.
pub(crate) fn from_json(text: &str) -> Result<Outcome, Error> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(
            ErrorKind::Setup,
            format!("another sbx gave an unreadable result: {cause}"),
            "use the same version of sbx on both sides",
        )
    };
    // Read first and alone, since another version may have other keys.
    let Versioned { version } = serde_json::from_str(text).map_err(|cause| unreadable(&cause))?;
    if version != VERSION {
        return Err(unreadable(&format_args!("its format version is {version}, not {VERSION}")));
    }
    let document: Document = serde_json::from_str(text).map_err(|cause| unreadable(&cause))?;
    let status = match document.status {
        StatusName::Exited => Status::Exited(document.exit_code),
        StatusName::Signaled => Status::Signaled(document.exit_code - 128),
        StatusName::TimedOut => Status::TimedOut,
        StatusName::OutOfMemory => Status::OutOfMemory,
        StatusName::OutOfDisk => Status::OutOfDisk,
        StatusName::Error => {
            return Err(document
                .error
                .map_or_else(|| unreadable(&"no cause"), ErrorEntry::into_error));
        }
    };
    let Ok(EngineChoice::Named(engine)) = document.engine.unwrap_or_default().parse() else {
        return Err(unreadable(&"an unknown engine"));
    };
    let ratings = document
        .enforcement
        .into_iter()
        .filter_map(|(name, entry)| Some((name.parse().ok()?, entry.into_rating())));
    Ok(Outcome {
        status,
        signal: document.signal,
        duration: from_millis(document.duration_ms),
        engine,
        stdout: decode(document.stdout, document.stdout_base64),
        stderr: decode(document.stderr, document.stderr_base64),
        truncated: document.truncated,
        enforcement: ratings.collect(),
        denials: document.denials.into_iter().map(DenialEntry::into_denial).collect(),
        warnings: document.warnings,
        changes: document.changes.map(|entries| {
            let change = |ChangeEntry { path, kind, guard, conflict }| HeldChange {
                path,
                kind,
                guard,
                conflict,
            };
            entries.into_iter().map(change).collect()
        }),
        usage: document.usage.map(|usage| Usage {
            cpu_time: from_millis(usage.cpu_ms),
            peak_memory: usage.peak_memory_bytes,
        }),
    })
}

impl DenialEntry {
    fn of(Denial { kind, target, hint, inferred }: Denial) -> Self {
        Self { kind, target, hint, inferred }
    }

    fn into_denial(self) -> Denial {
        let Self { kind, target, hint, inferred } = self;
        Denial { kind, target, hint, inferred }
    }
}

impl RatingEntry {
    fn into_rating(self) -> Rating {
        let gap = self.gap.unwrap_or_default();
        match self.level.as_str() {
            "enforced" => Rating::ENFORCED,
            "partial" => Rating::partial(gap),
            "delegated" => Rating::delegated(gap),
            _ => Rating::none(gap),
        }
    }
}

impl ErrorEntry {
    fn into_error(self) -> Error {
        use ErrorKind::{
            EngineUnavailable, Forbidden, Invalid, MissingPath, NotExecutable, NotFound, Setup,
            Unenforceable,
        };
        let kinds = [
            Invalid,
            MissingPath,
            Forbidden,
            Unenforceable,
            EngineUnavailable,
            NotFound,
            NotExecutable,
        ];
        Error::new(
            kinds.into_iter().find(|kind| kind.as_str() == self.kind).unwrap_or(Setup),
            self.message,
            self.hint,
        )
    }
}

#[cfg(test)]
mod tests {
    use sbx_policy::{Engine, Guarantee};

    use super::*;

    fn outcome(status: Status) -> Outcome {
        let denial = |inferred| Denial {
            kind: "read".into(),
            target: "/a".into(),
            hint: "--read /a".into(),
            inferred,
        };
        let ratings =
            [Rating::ENFORCED, Rating::partial("a"), Rating::delegated("b"), Rating::none("c")];
        let outcome = Outcome {
            status,
            signal: Some(9),
            duration: Duration::from_millis(250),
            engine: Engine::Bwrap,
            stdout: b"\xff".into(),
            stderr: b"text".into(),
            truncated: true,
            enforcement: Guarantee::ALL.iter().copied().zip(ratings).collect(),
            denials: vec![denial(true), denial(false)],
            warnings: vec!["a warning".into()],
            usage: Some(Usage { cpu_time: Duration::from_millis(125), peak_memory: 4096 }),
            changes: None,
        };
        outcome.with_changes([
            HeldChange::new("new".as_ref(), "added", None, false),
            HeldChange::new(".envrc".as_ref(), "modified", Some("protected"), true),
        ])
    }

    #[test]
    fn each_status_has_its_word_and_reads_back() {
        for (status, start) in [
            (Status::Exited(3), r#""exited","exit_code":3"#),
            (Status::Signaled(9), r#""signaled","exit_code":137"#),
            (Status::TimedOut, r#""timed_out","exit_code":124"#),
            (Status::OutOfMemory, r#""out_of_memory","exit_code":137"#),
            (Status::OutOfDisk, r#""out_of_disk","exit_code":122"#),
        ] {
            let json = outcome(status).to_json();
            assert!(json.starts_with(&format!(r#"{{"version":1,"status":{start}"#)), "{json}");
            assert_eq!(from_json(&json), Ok(outcome(status)));
        }
    }

    #[test]
    fn bytes_that_are_not_text_are_replaced_as_they_are_written() {
        let (mut outcome, mut json) = (outcome(Status::Exited(0)), Vec::new());
        outcome.stdout = b"a\xff\xfe\"\n\xe2\x82".into();
        outcome.write_json(&mut json).unwrap();
        let document: Document = serde_json::from_slice(&json).unwrap();
        assert_eq!(document.stdout, String::from_utf8_lossy(&outcome.stdout));
        assert_eq!(decode(document.stdout, document.stdout_base64), outcome.stdout);
    }

    #[test]
    fn an_error_reads_back() {
        let error = Error::new(ErrorKind::NotFound, "cause", "remedy");
        assert_eq!(from_json(&error_to_json(&error)), Err(error));
    }

    #[test]
    fn a_newer_result_is_refused_by_its_version() {
        let newer =
            outcome(Status::Exited(0)).to_json().replace(r#""version":1"#, r#""version":2"#);
        assert!(from_json(&newer).unwrap_err().message().contains("format version is 2"));
    }
}
