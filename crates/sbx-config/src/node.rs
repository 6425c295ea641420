//! The tree that TOML, YAML, JSON and variables are all read into, and errors that point into it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use sbx_escape::printable;

use crate::place::Place;
use crate::{Error, Result, invalid};

pub(crate) const MAX_DEPTH: usize = 64;

#[derive(Clone)]
pub(crate) struct Node<'t> {
    /// Counted from 1; 0 where the source has no lines.
    pub(crate) line: usize,
    pub(crate) data: Data<'t>,
}

/// Numbers and booleans stay text, so that `1.10` as a variable's value stays `1.10`.
#[derive(Clone)]
pub(crate) enum Data<'t> {
    Null,
    Text(Cow<'t, str>),
    List(Rc<[Node<'t>]>),
    Table(Rc<[Field<'t>]>),
}

#[derive(Clone)]
pub(crate) struct Field<'t> {
    pub(crate) key: Cow<'t, str>,
    pub(crate) line: usize,
    pub(crate) value: Node<'t>,
}

impl<'t> Node<'t> {
    pub(crate) fn text(&self) -> Result<&str> {
        match &self.data {
            Data::Text(text) => Ok(text),
            Data::Null => Err(invalid("the value is missing", "give one, or remove the key")),
            _ => Err(invalid("a list or table is given", "write a single value")),
        }
    }

    /// The items of a list. A single value counts as a list of one.
    pub(crate) fn items(&self) -> &[Self] {
        match &self.data {
            Data::Null => &[],
            Data::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(crate) fn fields(&self) -> Result<&[Field<'t>]> {
        match &self.data {
            Data::Null => Ok(&[]),
            Data::Table(fields) => Ok(fields),
            Data::List(_) => Err(invalid("a list is given", "write a table of keys and values")),
            Data::Text(text) => Err(invalid(
                format!("{:?} is not a table", excerpt(text)),
                "write a table of keys and values",
            )),
        }
    }

    #[cfg(feature = "yaml")]
    pub(crate) fn get(&self, key: &str) -> Option<&Field<'t>> {
        let Data::Table(fields) = &self.data else { return None };
        fields.iter().find(|field| field.key == key)
    }
}

/// What is being read, and where its paths start.
pub(crate) struct Context<'a> {
    pub(crate) name: Arc<str>,
    /// Where a relative path starts. Empty leaves it relative.
    pub(crate) dir: &'a Path,
    /// Where a relative path to hide or protect starts.
    pub(crate) restricted_dir: &'a Path,
    pub(crate) project: &'a Path,
    pub(crate) home: Option<&'a Path>,
    pub(crate) is_variable: bool,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        name: &str,
        dir: &'a Path,
        project: &'a Path,
        home: Option<&'a Path>,
    ) -> Self {
        let name = printable(name).into();
        Self { name, dir, restricted_dir: dir, project, home, is_variable: false }
    }

    /// With `~` as the home directory and no folder, paths come back as they were written.
    pub(crate) fn as_written(name: &str) -> Self {
        Self::new(name, Path::new(""), Path::new(""), Some(Path::new("~")))
    }

    pub(crate) fn place(&self, line: usize) -> Place {
        let name = self.name.clone();
        if self.is_variable { Place::Variable(name) } else { Place::File(name, line) }
    }

    /// Puts the place and the key in front of an error about `field`.
    pub(crate) fn at<T>(&self, field: &Field<'_>, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.locate(field.line, &field.key, &error))
    }

    pub(crate) fn locate(&self, line: usize, key: &str, error: &Error) -> Error {
        self.place(line).error(&format!("{}: {}", excerpt(key), error.message()), error.hint())
    }

    pub(crate) fn unknown(&self, field: &Field<'_>, valid: &[&str]) -> Error {
        let error = unknown("key", &field.key, valid);
        self.place(field.line).error(error.message(), error.hint())
    }

    pub(crate) fn syntax(&self, text: &str, line: usize, problem: &str, format: &str) -> Error {
        let offending = excerpt(text.lines().nth(line.saturating_sub(1)).unwrap_or("").trim());
        let hint = if let Some(at) = text.find('\u{a0}') {
            let line = text[..at].split('\n').count();
            format!("fix the {format} syntax; line {line} has a no-break space")
        } else if offending.contains('\\') && format == "TOML" {
            "fix the TOML syntax; text with backslashes goes in 'single quotes'".to_owned()
        } else {
            format!("fix the {format} syntax")
        };
        self.place(line).error(&format!("{problem}, in `{offending}`"), &hint)
    }

    pub(crate) fn too_deep(&self, line: usize) -> Error {
        self.place(line).error("values are nested more than 64 deep", "flatten them")
    }

    /// Splits `~/rest` into the home directory and `rest`.
    pub(crate) fn split_home<'p>(&self, text: &'p str) -> Result<Option<(&'a Path, &'p str)>> {
        let Some(rest) = below_home(text) else { return Ok(None) };
        let home = self.home.ok_or_else(|| {
            invalid(format!("{text:?} needs a home directory"), "set HOME, or write the full path")
        })?;
        Ok(Some((home, rest)))
    }

    pub(crate) fn path(&self, text: &str, dir: &Path) -> Result<PathBuf> {
        if text.is_empty() || text.contains('\0') {
            return Err(invalid("the path is empty or holds a NUL byte", "name a file or folder"));
        }
        // Left as it is, such a path would name nothing, and so hide nothing.
        if text.starts_with("$HOME") || text.starts_with("${") {
            let message = format!("{text:?} starts with a variable, which is not expanded");
            return Err(invalid(message, "write ~ for the home directory, or the full path"));
        }
        let (dir, rest) = self.split_home(text)?.unwrap_or((dir, text));
        let mut path = PathBuf::with_capacity(dir.as_os_str().len() + 1 + rest.len());
        path.push(dir);
        // A leading `.` would stay in the middle of the path.
        let rest = Path::new(rest);
        let is_below = !dir.as_os_str().is_empty();
        path.extend(rest.strip_prefix(".").ok().filter(|_| is_below).unwrap_or(rest).components());
        Ok(path)
    }
}

/// The `rest` of `~/rest`.
pub(crate) fn below_home(text: &str) -> Option<&str> {
    let rest = text.strip_prefix('~')?;
    let below = rest.trim_start_matches(std::path::is_separator);
    (rest.is_empty() || below != rest).then_some(below)
}

pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

fn nearest<'v>(word: &str, valid: &[&'v str]) -> Option<(usize, &'v str)> {
    let word = excerpt(word).to_lowercase().replace('-', "_");
    let distances = valid.iter().map(|&name| (strsim::osa_distance(&word, &excerpt(name)), name));
    distances.min_by_key(|(distance, _)| *distance)
}

/// Whether `word` is so like a valid key that it is surely a slip.
pub(crate) fn is_slip(word: &str, valid: &[&str]) -> bool {
    nearest(word, valid).is_some_and(|(distance, name)| distance <= 1 + usize::from(name.len() > 6))
}

pub(crate) fn unknown(what: &str, word: &str, valid: &[&str]) -> Error {
    let hint = match nearest(word, valid) {
        None => format!("no {what} is defined; define it, or remove the name"),
        Some((_, name)) if is_slip(word, valid) => format!("did you mean {name:?}?"),
        Some(_) if valid.len() <= 8 => format!("use one of {}", valid.join(", ")),
        Some((_, name)) => format!("the nearest valid {what} is {name:?}"),
    };
    invalid(format!("unknown {what} {:?}", excerpt(word)), hint)
}
