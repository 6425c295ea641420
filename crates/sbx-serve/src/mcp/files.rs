//! Reading and writing files. Each tool runs a command inside, so the policy decides.

use std::io::{Read, Seek};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use memchr::memmem;
use sbx_exec::{Error, ErrorKind, Outcome};
use sbx_project::snippet::unnamed_file;
use serde::Deserialize;

use super::reply::{Reply, invalid};
use super::runner::{Runner, word};

/// As base64, this is the 5 MB that providers of models take.
const MAX_IMAGE_KIB: usize = 3660;
const MAX_EDITED_KIB: usize = 16 << 10;
const WRITE_GRACE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadFile {
    path: String,
    first_line: Option<NonZeroU32>,
    lines: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteFile {
    path: String,
    content: String,
    #[serde(default)]
    base64: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EditFile {
    path: String,
    old_text: String,
    new_text: String,
    #[serde(default)]
    replace_all: bool,
}

impl ReadFile {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let first = self.first_line.map_or(1, |line| u64::from(line.get()));
        let last =
            self.lines.map_or("$".into(), |it| (first + u64::from(it.get()) - 1).to_string());
        let script = format!("LC_ALL=C exec sed -n '{first},{last}p' {}", word(&self.path));
        let outcome = runner.run(&mut runner.script(script))?;
        let as_text = Reply::of(&outcome).calling_output("content");
        let Some((kind, end)) = image_kind(outcome.stdout()) else { return Ok(as_text) };
        let hint = "make a smaller copy with run_command, and read that";
        let (outcome, bytes) = fetch(runner, &self.path, MAX_IMAGE_KIB, hint)?;
        // A provider refuses the whole request for an image that is half written.
        if !outcome.success() || memmem::rfind(&bytes, end).is_none() {
            return Ok(as_text);
        }
        let mut reply = Reply::of(&outcome).calling_output("content");
        reply.document["content"] = format!("[{kind}, {} bytes]", bytes.len()).into();
        Ok(reply.with_image(&bytes, kind))
    }
}

/// The kinds that models can look at, each with bytes that only come later in such a file.
fn image_kind(start: &[u8]) -> Option<(&'static str, &'static [u8])> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some(("image/png", b"IEND")),
        [0xff, 0xd8, 0xff, ..] => Some(("image/jpeg", b"\xff\xd9")),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(("image/gif", b"\0;")),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => {
            Some(("image/webp", b"VP8"))
        }
        _ => None,
    }
}

/// The whole file, which a captured stream would cut.
fn fetch(
    runner: &Runner,
    path: &str,
    most_kib: usize,
    hint: &str,
) -> Result<(Outcome, Vec<u8>), Error> {
    let failed =
        |cause| Error::new(ErrorKind::Setup, format!("cannot read {path:?}: {cause}"), "try again");
    let (mut file, mut bytes, most) = (unnamed_file([])?, Vec::new(), most_kib << 10);
    let mut command = runner.script(format!("exec head -c {} {}", most + 1, word(path)));
    let outcome = runner.run(command.stdout(file.try_clone().map_err(failed)?))?;
    file.rewind()
        .and_then(|()| file.take(most as u64 + 1).read_to_end(&mut bytes))
        .map_err(failed)?;
    if bytes.len() > most {
        let message = format!("{path:?} is larger than {most_kib} KiB");
        return Err(Error::new(ErrorKind::Invalid, message, hint));
    }
    Ok((outcome, bytes))
}

/// Writes `$file` in place, so that its mode and other names stay. If it has contents to lose, a
/// draft beside it first shows that the new ones fit.
const STORE: &str = r#"
mkdir -p "${file%/*}/" || exit
draft=$file.sbx-draft
[ -s "$file" ] && [ -w "$file" ] && (set -C; umask 77; : >"$draft") 2>/dev/null || exec cat >"$file"
cat >"$draft" || { rm -f "$draft"; echo "that does not fit, so $file is unchanged" >&2; exit 1; }
cat "$draft" >"$file" && exec rm "$draft"
echo "$file may be incomplete; all of its new contents are in $draft" >&2; exit 1"#;

fn store(runner: &Runner, path: &str, bytes: &[u8]) -> Result<Reply, Error> {
    if path.ends_with('/') {
        return Err(invalid("the path ends in /"));
    } else if (runner.is_cancelled)() {
        return Err(Error::new(
            ErrorKind::Invalid,
            "the call was cancelled",
            "nothing was written",
        ));
    }
    // Cancelling it at once would leave half a file.
    let began = Instant::now();
    let is_cancelled = &|| began.elapsed() > WRITE_GRACE && (runner.is_cancelled)();
    let mut command = runner.script(format!("file={}{STORE}", word(path)));
    Ok(Reply::of(&Runner { is_cancelled, ..*runner }.run(command.stdin(unnamed_file(bytes)?))?))
}

impl WriteFile {
    pub(super) fn perform(mut self, runner: &Runner) -> Result<Reply, Error> {
        if !self.base64 {
            return store(runner, &self.path, self.content.as_bytes());
        }
        self.content.retain(|c| !c.is_ascii_whitespace());
        let bytes = BASE64.decode(&self.content);
        store(
            runner,
            &self.path,
            &bytes.map_err(|it| invalid(&format!("content is not base64: {it}")))?,
        )
    }
}

impl EditFile {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let (outcome, bytes) =
            fetch(runner, &self.path, MAX_EDITED_KIB, "edit it with run_command")?;
        if !outcome.success() {
            return Ok(Reply::of(&outcome).in_brief());
        }
        let (edited, count) = self.applied_to(&bytes)?;
        let mut reply = store(runner, &self.path, &edited)?.in_brief();
        reply.document["replaced"] = if reply.is_error { 0 } else { count }.into();
        Ok(reply)
    }

    fn applied_to(&self, bytes: &[u8]) -> Result<(Vec<u8>, usize), Error> {
        if self.old_text.is_empty() {
            return Err(invalid("old_text is empty"));
        }
        // A model writes \n whatever the file has.
        let count = |text: &[u8]| memmem::find_iter(bytes, text).count();
        let is_crlf = count(b"\n") > 0 && count(b"\n") == count(b"\r\n");
        let [old, new] = [&self.old_text, &self.new_text].map(|text| {
            if is_crlf { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.clone() }
        });
        let (path, found) = (&self.path, count(old.as_bytes()));
        let refuse = |message, hint| Err(Error::new(ErrorKind::Invalid, message, hint));
        if found == 0 {
            return refuse(
                format!("old_text is not in {path:?}"),
                "read the file, and copy the text exactly",
            );
        } else if !self.replace_all
            && memmem::find(bytes, old.as_bytes()) != memmem::rfind(bytes, old.as_bytes())
        {
            return refuse(
                format!("old_text is in {path:?} more than once"),
                "add some lines around it, or set replace_all",
            );
        } else if found.saturating_mul(new.len()) > MAX_EDITED_KIB << 10 {
            return refuse(
                format!("{path:?} would grow past {MAX_EDITED_KIB} KiB"),
                "edit it with run_command",
            );
        }
        let (mut edited, mut copied) = (Vec::new(), 0);
        for at in memmem::find_iter(bytes, &old) {
            edited.extend([&bytes[copied..at], new.as_bytes()].concat());
            copied = at + old.len();
        }
        edited.extend(&bytes[copied..]);
        Ok((edited, found))
    }
}
