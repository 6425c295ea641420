//! Expanding every glob of a policy in one bounded walk.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobBuilder, GlobSetBuilder};

use super::lookup::Lookup;
use crate::{Error, ErrorKind, Origin};

/// Past this many entries the walk is refused: stopping early would leave matches unhidden.
const MAX_ENTRIES: usize = 2_000_000;
const WILD: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A pattern, split into the folder where its walk starts and the wild rest.
struct Pattern<'p> {
    base: &'p str,
    rest: String,
}

impl<'p> Pattern<'p> {
    fn new(pattern: &'p str) -> Self {
        let pattern = pattern.trim_end_matches('/');
        if !pattern.contains('/') {
            return Self { base: "", rest: format!("**/{pattern}") };
        }
        let literal = &pattern[..pattern.find(WILD).unwrap_or(pattern.len())];
        let (base, rest) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        Self { base, rest: rest.to_owned() }
    }

    /// How many levels below its base the pattern can match.
    fn depth(&self) -> usize {
        if self.rest.contains("**") { usize::MAX } else { self.rest.split('/').count() }
    }
}

fn compile(written: &str, glob: &str) -> Result<Glob, Error> {
    GlobBuilder::new(glob).literal_separator(true).build().map_err(|error| {
        let message = format!("{written:?} is not a glob: {}", error.kind());
        Error::invalid(message, "fix the pattern, or use --hide for a literal path")
    })
}

pub(crate) fn check_glob(pattern: &str) -> Result<(), Error> {
    if pattern.trim_end_matches('/').is_empty() {
        return Err(Error::invalid("a glob is empty", "write one such as '**/*.pem'"));
    }
    compile(pattern, &Pattern::new(pattern).rest).map(drop)
}

/// The paths that match, each with the origin of its pattern. The walk follows no link.
pub(super) fn matches<'o>(
    lookup: &mut Lookup<'_>,
    project: &Path,
    patterns: &[(&str, &'o Origin)],
) -> Result<Vec<(PathBuf, &'o Origin)>, Error> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let mut bases = Vec::new();
    let mut origins = Vec::new();
    let mut globs = GlobSetBuilder::new();
    for (written, origin) in patterns {
        let pattern = Pattern::new(written);
        let Some(base) = lookup.existing(&project.join(pattern.base)) else { continue };
        // Bytes that are not UTF-8 cannot be spelled in a glob, but `*` matches them.
        let text = base.real.to_string_lossy();
        let literal = globset::escape(text.trim_end_matches('/')).replace('\\', "\\\\");
        let literal =
            literal.split('\u{fffd}').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("*");
        let tail = if text.ends_with('\u{fffd}') { "*" } else { "" };
        globs.add(compile(written, &format!("{literal}{tail}/{}", pattern.rest))?);
        origins.push(*origin);
        bases.push((base.real, pattern.depth()));
    }
    let globs = globs.build().map_err(|error| {
        Error::invalid(format!("the globs are too complex: {error}"), "use fewer or simpler ones")
    })?;
    bases.sort();
    bases.dedup();

    let is_wanted = |dir: &Path| {
        bases.iter().any(|(base, depth)| match dir.strip_prefix(base) {
            Ok(below) => below.components().count() < *depth,
            Err(_) => base.starts_with(dir),
        })
    };
    let mut pending: Vec<_> = bases.iter().map(|(base, _)| base.clone()).collect();
    pending.dedup_by(|later, earlier| later.starts_with(earlier));
    let (mut found, mut seen) = (Vec::new(), 0);
    while let Some(dir) = pending.pop() {
        let entries = match lookup.fs.list(&dir) {
            Ok(entries) => entries,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            // What cannot be searched may hold a match, so all of it is hidden.
            Err(_) => {
                found.push((dir, origins[0]));
                continue;
            }
        };
        seen += entries.len();
        if seen > MAX_ENTRIES {
            return Err(Error::new(
                ErrorKind::Unenforceable,
                format!("the globs would search more than {MAX_ENTRIES} files"),
                "start each pattern at a narrower folder, such as 'config/**/*.pem'",
            ));
        }
        for (name, is_dir) in entries {
            let path = dir.join(name);
            if let Some(&index) = globs.matches(&path).first() {
                found.push((path, origins[index]));
            } else if is_dir && is_wanted(&path) {
                pending.push(path);
            }
        }
    }
    Ok(found)
}
