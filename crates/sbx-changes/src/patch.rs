//! The diff. What `git apply` would refuse appears as `#` lines, which it skips.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use sbx_escape::printable_lines;
use similar::{Algorithm, DiffOp, DiffTag};

use crate::content;
use crate::dir::{Dir, READ};
use crate::review::{Change, Review};
use crate::stamp::Stamp;
use crate::text::quoted;

const MAX_TEXT: u64 = 8 << 20;
/// After this long on one file, the diff settles for a longer but still correct answer.
const EFFORT: Duration = Duration::from_millis(500);
const LINK: u32 = 0o120000;

/// Where a diff is going.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// To a file or a pipe: contents are exact.
    Exact,
    /// To a terminal: control characters in contents are escaped.
    Terminal,
}

/// How many lines a change adds and removes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LineCounts {
    /// Lines added.
    pub added: usize,
    /// Lines removed.
    pub removed: usize,
}

/// One side of a change, as git sees it.
#[derive(PartialEq)]
struct Blob {
    mode: u32,
    bytes: Vec<u8>,
}

fn load(root: &Path, path: &Path, stamp: Option<Stamp>) -> Result<Option<Blob>, &'static str> {
    const UNREADABLE: &str = "cannot be read";
    let Some(stamp) = stamp.filter(|stamp| !stamp.is_dir()) else { return Ok(None) };
    let (dir, name) = Dir::holding(root, path, READ).or(Err(UNREADABLE))?;
    if stamp.is_link() {
        return blob(stamp, dir.link(name).or(Err(UNREADABLE))?.into_encoded_bytes()).map(Some);
    }
    if !stamp.is_file() {
        return Err("not a regular file");
    }
    let read = dir.file(name).and_then(|file| content::read(&file, MAX_TEXT));
    blob(stamp, read.or(Err(UNREADABLE))?.ok_or("too large to show")?).map(Some)
}

fn blob(stamp: Stamp, bytes: Vec<u8>) -> Result<Blob, &'static str> {
    let mode = match stamp.permissions() & 0o100 {
        _ if stamp.is_link() => LINK,
        0 => 0o100644,
        _ => 0o100755,
    };
    if bytes.contains(&0) { Err("binary") } else { Ok(Blob { mode, bytes }) }
}

fn lines(blob: Option<&Blob>) -> Vec<&[u8]> {
    blob.into_iter().flat_map(|blob| blob.bytes.split_inclusive(|&byte| byte == b'\n')).collect()
}

fn compare(old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
    similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(Instant::now() + EFFORT))
}

/// Whether git refuses the name in a patch, as it does every spelling of `.git`.
fn git_refuses(change: &Change) -> bool {
    let is_link = change.old.into_iter().chain(change.new).any(Stamp::is_link);
    let path = change.path().to_string_lossy().to_ascii_lowercase();
    change.path().is_absolute()
        || path.split(['/', '\\']).any(|name| {
            let name = name.split(':').next().unwrap_or(name).trim_end_matches([' ', '.']);
            matches!(name, ".git" | "git~1")
                || (is_link && (name == ".gitmodules" || name.starts_with("gitmod~")))
        })
}

fn modes(change: &Change) -> String {
    let [old, new] = [change.old, change.new]
        .map(|stamp| stamp.map_or("none".into(), |stamp| format!("{:o}", stamp.permissions())));
    format!("mode {old} to {new}")
}

/// Whether a file's mode changes by more than the executable bit, which is all that a patch shows.
/// A new file's follows the umask, so it counts only if everyone can write it.
fn has_hidden_mode(change: &Change) -> bool {
    let mode = |stamp: Option<Stamp>| stamp.filter(|stamp| stamp.is_file()).map(Stamp::permissions);
    match (mode(change.old), mode(change.new)) {
        (Some(old), Some(new)) => (old ^ new) & !0o111 != 0,
        (None, Some(new)) => new & 0o002 != 0,
        (_, None) => false,
    }
}

fn write_file(
    out: &mut Vec<u8>,
    path: &Path,
    old: Option<&Blob>,
    new: Option<&Blob>,
) -> io::Result<()> {
    let (a, b) = (quoted("a/", path), quoted("b/", path));
    let modes = match (old.map(|blob| blob.mode), new.map(|blob| blob.mode)) {
        (Some(from), Some(to)) if (from == LINK) != (to == LINK) => {
            write_file(out, path, old, None)?;
            return write_file(out, path, None, new);
        }
        (Some(from), Some(to)) if from != to => format!("old mode {from:o}\nnew mode {to:o}\n"),
        (None, Some(to)) => format!("new file mode {to:o}\n"),
        (Some(from), None) => format!("deleted file mode {from:o}\n"),
        _ => String::new(),
    };
    write!(out, "diff --git {a} {b}\n{modes}")?;
    let (before, after) = (lines(old), lines(new));
    if before == after {
        return Ok(());
    }
    writeln!(out, "--- {}", old.map_or("/dev/null", |_| &a))?;
    writeln!(out, "+++ {}", new.map_or("/dev/null", |_| &b))?;
    // The positions are counted here: an insertion's or deletion's index on its other side is loose.
    let mut growth = 0;
    for hunk in similar::group_diff_ops(compare(&before, &after), 3) {
        let from = hunk.iter().map(DiffOp::old_range).find(|range| !range.is_empty());
        let from = from.map_or(0, |range| range.start);
        let removed: usize = hunk.iter().map(|op| op.old_range().len()).sum();
        let added: usize = hunk.iter().map(|op| op.new_range().len()).sum();
        let span = |start, count| format!("{},{count}", start + usize::from(count > 0));
        writeln!(
            out,
            "@@ -{} +{} @@",
            span(from, removed),
            span(from.saturating_add_signed(growth), added)
        )?;
        growth += added as isize - removed as isize;
        for (tag, old, new) in hunk.iter().map(DiffOp::as_tag_tuple) {
            if tag == DiffTag::Equal {
                write_lines(out, b' ', &before[old]);
            } else {
                write_lines(out, b'-', &before[old]);
                write_lines(out, b'+', &after[new]);
            }
        }
    }
    Ok(())
}

fn write_lines(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(sign);
        out.extend(*line);
        if !line.ends_with(b"\n") {
            out.extend(b"\n\\ No newline at end of file\n");
        }
    }
}

impl Review {
    fn sides(&self, change: &Change) -> Result<(Option<Blob>, Option<Blob>), &'static str> {
        if let Some(stored) = &change.stored {
            stored.is_whole.then_some(()).ok_or("cannot be read")?;
            let side =
                |stamp: Option<Stamp>, bytes: &[u8]| stamp.map(|it| blob(it, bytes.to_vec()));
            let (old, new) = (side(change.old, &stored.before), side(change.new, &stored.after));
            return Ok((old.transpose()?, new.transpose()?));
        }
        let new = load(&self.trees.upper, change.path(), change.new)?;
        Ok((load(&self.trees.project, change.path(), change.old)?, new))
    }

    /// The lines that `change` adds and removes, or `None` if it is not text.
    pub fn line_counts(&self, change: &Change) -> Option<LineCounts> {
        let (old, new) = self.sides(change).ok()?;
        let mut counts = LineCounts::default();
        for op in compare(&lines(old.as_ref()), &lines(new.as_ref())) {
            if op.tag() != DiffTag::Equal {
                counts.added += op.new_range().len();
                counts.removed += op.old_range().len();
            }
        }
        Some(counts)
    }

    /// Writes a unified diff that `git apply` accepts. The only errors are those of `out`.
    pub fn write_diff(&self, mut out: impl Write, output: Output) -> io::Result<()> {
        for change in self.shown() {
            let text = self.render(change)?;
            match output {
                Output::Exact => out.write_all(&text)?,
                Output::Terminal => out.write_all(printable_lines(&text).as_bytes())?,
            }
        }
        for summary in self.summaries() {
            writeln!(out, "# not shown: {summary}")?;
        }
        out.flush()
    }

    fn render(&self, change: &Change) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        let hidden_mode = has_hidden_mode(change).then(|| modes(change));
        let (old, new) = match self.sides(change) {
            Ok(sides) => sides,
            Err(why) => {
                let modes = hidden_mode.map(|modes| format!(", {modes}")).unwrap_or_default();
                return Ok(format!("# {change}: {why}{modes}\n").into());
            }
        };
        if old == new {
            return Ok(format!("# {change}: {}\n", modes(change)).into());
        }
        let refused = git_refuses(change);
        if let Some(modes) = hidden_mode {
            writeln!(text, "# {change}: {modes}")?;
        } else if refused || change.guard().is_some() || change.conflicts() {
            writeln!(text, "# {change}")?;
        }
        let mut patch = Vec::new();
        write_file(&mut patch, change.path(), old.as_ref(), new.as_ref())?;
        for line in patch.split_inclusive(|&byte| byte == b'\n') {
            text.extend(if refused { &b"# "[..] } else { b"" });
            text.extend(line);
        }
        Ok(text)
    }
}
