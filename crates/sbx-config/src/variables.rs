//! `SBX_*` variables as settings.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use crate::Result;
use crate::declaration::Shape;
use crate::layer::{self, Entry};
use crate::node::{Context, Data, Field, Node, is_slip, unknown};
use crate::setting::Key;

pub(crate) const SANDBOX: &str = "SBX_SANDBOX";

pub(crate) fn is_ours(name: &OsStr, value: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"SBX_") && !value.is_empty()
}

pub(crate) fn entries(
    variables: &[(OsString, OsString)],
    project: &Path,
    home: Option<&Path>,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (name, value) in variables {
        let name = name.to_string_lossy();
        let word = name["SBX_".len()..].to_ascii_lowercase();
        if matches!(&*word, "home" | "secret_key" | "sandbox") || word.starts_with("test_") {
            continue;
        }
        // `SBX_HOME` is the folder of sbx's own state.
        let word = if word == "home_name" { "home".into() } else { word };
        let context =
            Context { is_variable: true, ..Context::new(&name, Path::new(""), project, home) };
        match Key::find(&word) {
            Some(key) => read(key, value, &context, &mut entries)?,
            None => refuse_slip(&word, &context)?,
        }
    }
    Ok(entries)
}

/// The environment is shared with other programs, so only a near miss is an error.
fn refuse_slip(word: &str, context: &Context<'_>) -> Result<()> {
    let valid = Key::names(&["sandbox"]);
    if !is_slip(word, &valid) {
        return Ok(());
    }
    let error = unknown("option", word, &valid);
    Err(context.place(0).error(error.message(), error.hint()))
}

fn read(key: &Key, value: &OsStr, context: &Context<'_>, entries: &mut Vec<Entry>) -> Result<()> {
    let mut add = |text: &str| {
        let value = Node { line: 0, data: Data::Text(text.into()) };
        layer::read(key, &Field { key: key.name.into(), line: 0, value }, context, entries)
    };
    let Some(text) = value.to_str() else {
        if key.shape != Shape::Paths {
            return Err(context.place(0).error("the value is not UTF-8", "use a flag instead"));
        }
        for path in std::env::split_paths(value).filter(|path| !path.as_os_str().is_empty()) {
            let setting = (key.parse_flag)(path.as_os_str())?.with_home(context.home);
            entries.push(Entry::new(context, 0, setting));
        }
        return Ok(());
    };
    let is_given = |item: &&str| !item.trim().is_empty();
    match key.shape {
        Shape::One => add(text),
        Shape::Words => text.split(',').filter(is_given).try_for_each(add),
        Shape::Lines | Shape::Named => text.lines().filter(is_given).try_for_each(add),
        Shape::Paths => std::env::split_paths(text)
            .try_for_each(|path| path.to_str().filter(is_given).map_or(Ok(()), &mut add)),
    }
}
