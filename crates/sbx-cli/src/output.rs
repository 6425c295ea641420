//! sbx's own words, and what it prints for programs.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use sbx_exec::{Error, ErrorKind};
use sbx_policy::Enforcement;
use serde_json::{Value, json};

static SAID: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Says one thing on standard error. A path in it may come from a sandbox, so control characters
/// are spelled out.
pub(crate) fn say(message: &str) {
    const MOST_REMEMBERED: usize = 1000;
    if let Some(mut said) = SAID.lock().ok().filter(|said| said.len() < MOST_REMEMBERED) {
        said.push(message.to_owned());
    }
    let mut stderr = io::stderr().lock();
    // A command may have the terminal in raw mode.
    let end = if stderr.is_terminal() { "\r\n" } else { "\n" };
    let lines: Vec<_> =
        message.split('\n').map(|line| sbx_escape::printable(&abridged(line))).collect();
    let _ = stderr.write_all(format!("sbx: {}{end}", lines.join(end)).as_bytes());
}

/// A message may quote a huge value. Its start has the place, and its end the cause and remedy.
fn abridged(line: &str) -> Cow<'_, str> {
    const KEPT_BYTES: usize = 4096;
    if line.len() <= 2 * KEPT_BYTES {
        return line.into();
    }
    let (start, end) =
        (line.floor_char_boundary(KEPT_BYTES), line.ceil_char_boundary(line.len() - KEPT_BYTES));
    format!("{} [{} bytes left out] {}", &line[..start], end - start, &line[end..]).into()
}

/// Whether something that was said ended in `words`.
pub(crate) fn has_said(words: &str) -> bool {
    SAID.lock().is_ok_and(|said| said.iter().any(|message| message.ends_with(words)))
}

/// All that has been said.
#[cfg(unix)]
pub(crate) fn said() -> Vec<String> {
    SAID.lock().map(|said| said.clone()).unwrap_or_default()
}

/// Says what went wrong, and gives the exit status for it.
pub(crate) fn fail(error: &Error) -> i32 {
    say(&error.to_string());
    sbx_exec::error_exit_code(error)
}

/// Writes to standard output. A reader that has gone, such as `head`, is no error.
pub(crate) fn print(text: impl AsRef<[u8]>) -> Result<(), Error> {
    stream(|stdout| stdout.write_all(text.as_ref()))
}

/// Prints what `--json` asks for: the object `fields`, with the format's version.
#[cfg(unix)]
pub(crate) fn document(mut fields: Value) -> Result<(), Error> {
    fields["version"] = json!(1);
    print(format!("{fields}\n"))
}

/// As [`print()`], for what is too large to put together first.
pub(crate) fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut stdout = io::BufWriter::new(io::stdout().lock());
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::new(
            ErrorKind::Setup,
            format!("cannot write to standard output: {cause}"),
            "check where it leads",
        )),
        _ => Ok(()),
    }
}

/// The same shape as in a run's result.
pub(crate) fn error_json(error: &Error) -> Value {
    json!({"kind": error.kind().as_str(), "message": error.message(), "hint": error.hint()})
}

/// What `--json` prints in place of an answer.
pub(crate) fn error_document(error: &Error) -> String {
    format!("{}\n", json!({"version": 1, "error": error_json(error)}))
}

/// Passes `result` on. A caller who asked for JSON gets a document for an error too.
pub(crate) fn documented<T>(as_json: bool, result: Result<T, Error>) -> Result<T, Error> {
    result.inspect_err(|error| {
        if as_json {
            let _ = print(error_document(error));
        }
    })
}

/// The same shape as in a run's result.
pub(crate) fn enforcement_json(enforcement: &Enforcement) -> Value {
    let entries = enforcement.iter().map(|(guarantee, rating)| {
        let entry = match rating.gap() {
            Some(gap) => json!({"level": rating.level().as_str(), "gap": gap}),
            None => json!({"level": rating.level().as_str()}),
        };
        (guarantee.as_str(), entry)
    });
    entries.collect()
}

/// As [`error_document`], with the keys that the result of `sbx steps` always has.
pub(crate) fn steps_error_document(error: &Error) -> String {
    format!("{}\n", sbx_steps::error_to_json(error))
}

/// One line for each row, with its cells aligned.
pub(crate) fn columns<R: AsRef<[String]>>(rows: &[R]) -> Vec<String> {
    let width = |at: usize| rows.iter().map(|row| row.as_ref()[at].chars().count()).max();
    let count = rows.first().map_or(0, |row| row.as_ref().len());
    let widths: Vec<_> = (0..count).filter_map(width).collect();
    let line = |row: &R| {
        let padded = |(cell, width): (&String, &usize)| {
            format!("{cell}{}", " ".repeat(width - cell.chars().count() + 2))
        };
        row.as_ref().iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned()
            + "\n"
    };
    rows.iter().map(line).collect()
}

/// In RFC 3339's form. `None` past the year 9999, which only a damaged record holds.
#[cfg(unix)]
pub(crate) fn time(time: std::time::SystemTime) -> Option<String> {
    let mut text = String::new();
    std::fmt::write(&mut text, format_args!("{}", humantime::format_rfc3339_seconds(time))).ok()?;
    Some(text)
}

/// A size for people, such as `1.50 MiB`.
#[cfg(unix)]
pub(crate) fn human_bytes(bytes: u64) -> String {
    match bytes.max(1).ilog2() / 10 {
        0 => format!("{bytes} B"),
        power => {
            let prefix = char::from(b"KMGTPE"[power as usize - 1]);
            format!("{:.2} {prefix}iB", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

#[cfg(unix)]
#[test]
fn sizes_take_the_largest_unit_that_fits() {
    let sizes = [0, 1023, 1024, 3 << 19, u64::MAX].map(human_bytes);
    assert_eq!(sizes, ["0 B", "1023 B", "1.00 KiB", "1.50 MiB", "16.00 EiB"]);
}
