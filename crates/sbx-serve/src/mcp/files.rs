//! The tools for files. Each runs a command inside, so the policy decides.

use std::io::{Read, Seek};
use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use memchr::memmem;
use sbx_exec::{Error, ErrorKind, Outcome};
use sbx_project::snippet::{quote, unnamed_file};
use serde::Deserialize;

use super::reply::{Reply, invalid};
use super::runner::{Runner, word};

/// As base64, this is the 5 MB that providers of models take.
const MAX_IMAGE_KIB: usize = 3660;
const MAX_EDITED_KIB: usize = 16 << 10;
/// A search passes these by, unless it starts in one.
const PRUNE: &str = r#"\( -name .git -o -name node_modules \) ! -path "$top" -prune"#;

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFiles {
    #[serde(default)]
    path: String,
    name: Option<String>,
    depth: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchFiles {
    pattern: String,
    #[serde(default)]
    path: String,
    name: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

impl ReadFile {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let first = self.first_line.map_or(1, |line| u64::from(line.get()));
        let last =
            self.lines.map_or("$".into(), |it| (first + u64::from(it.get()) - 1).to_string());
        let script = format!("LC_ALL=C exec sed -n '{first},{last}p' {}", word(&self.path));
        let outcome = runner.run(&mut runner.script(script))?;
        let Some(kind) = image_kind(outcome.stdout()) else {
            return Ok(Reply::of(&outcome).calling_output("content"));
        };
        let hint = "make a smaller copy with run_command, and read that";
        let (outcome, bytes) = fetch(runner, &self.path, MAX_IMAGE_KIB, hint)?;
        let mut reply = Reply::of(&outcome).calling_output("content");
        reply.document["content"] = format!("[{kind}, {} bytes]", bytes.len()).into();
        Ok(if outcome.success() { reply.with_image(&bytes, kind) } else { reply })
    }
}

/// The kinds that models can look at.
fn image_kind(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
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

/// Writes in place, so that the file's mode and other names stay.
fn store(runner: &Runner, path: &str, bytes: &[u8]) -> Result<Reply, Error> {
    let script = format!(r#"file={}; mkdir -p "${{file%/*}}/" && exec cat >"$file""#, word(path));
    // Cancelling it would leave half a file.
    let runner = Runner { is_cancelled: &|| false, ..*runner };
    Ok(Reply::of(&runner.run(runner.script(script).stdin(unnamed_file(bytes)?))?))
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
            return Ok(Reply::of(&outcome));
        }
        let (edited, count) = self.applied_to(&bytes)?;
        let mut reply = store(runner, &self.path, &edited)?;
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
        } else if found > 1 && !self.replace_all {
            return refuse(
                format!("old_text is in {path:?} {found} times"),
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

impl ListFiles {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let depth = self.depth.map(NonZeroU32::get).or(self.name.is_none().then_some(1));
        let depth = depth.map(|depth| format!("-maxdepth {depth}")).unwrap_or_default();
        let (top, name) = (word(&self.path), quote(self.name.as_deref().unwrap_or("*")));
        let script = format!(
            r"cd {top} || exit; top=.; find . -mindepth 1 {depth} \( {PRUNE} -o -name '*' \) -name {name} \
              \( -type d -exec printf '%s/\n' {{}} + -o -print \) | LC_ALL=C sort | cut -c 3-"
        );
        Ok(Reply::of(&runner.run(&mut runner.script(script))?).calling_output("paths"))
    }
}

impl SearchFiles {
    pub(super) fn perform(self, runner: &Runner) -> Result<Reply, Error> {
        let case = if self.ignore_case { "i" } else { "" };
        let grep = format!("grep -nHIE{case} -e {}", quote(&self.pattern));
        let (top, name) = (word(&self.path), quote(self.name.as_deref().unwrap_or("*")));
        // Finding nothing is no failure, so a bad path or pattern must show before the search.
        let script = format!(
            r#"top={top}; ls -d "$top" >/dev/null || exit; echo | {grep} >/dev/null; [ $? -lt 2 ] || exit 2
              find -H "$top" {PRUNE} -o -type f -name {name} -exec {grep} {{}} + | LC_ALL=C sed 's|^\.//*||' | cut -b 1-500"#
        );
        Ok(Reply::of(&runner.run(&mut runner.script(script))?).calling_output("matches"))
    }
}
