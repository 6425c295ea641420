//! Changing one key of a file, and leaving the rest as its author wrote it.

use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::declaration::Shape;
use crate::files::{self, Author};
use crate::node::Context;
use crate::setting::Key;
use crate::{PROJECT_FILE, Result, encoding, invalid, load, toml_file};

/// Sets `key` in the TOML file `file` to `values`; with no values, removes it.
///
/// A key is an option, or a dotted path such as `sandbox.dev.timeout` or `env.RUST_LOG`. Comments
/// and line ends are kept, and the text is UTF-8. The file is created if need be, and is replaced in one
/// step only if the result is valid.
pub fn set(file: &Path, key: &str, values: &[&str]) -> Result<()> {
    let name = file.to_string_lossy();
    let is_projects = file.file_name().is_some_and(|name| name == PROJECT_FILE);
    let mut path = files::absolute(file)?;
    if !is_projects {
        // A link to a file kept with the user's dotfiles stays a link.
        path = path.canonicalize().unwrap_or(path);
    }
    let dir = path.parent().unwrap_or(&path);
    let _lock = files::lock_folder_of(&path)?;

    let bytes = files::read(&path, Author::Anyone)?.unwrap_or_default();
    let old = encoding::decode_lines(&name, &bytes)?;
    if load::is_yaml(file, &old) {
        return Err(invalid(format!("{name} is not a TOML file"), "change it in an editor"));
    }
    let context = Context::new(&name, dir, dir, Some(dir));
    let mut document: DocumentMut = old.parse().map_err(|error: toml_edit::TomlError| {
        let located = toml_file::document(&old, &context).err();
        located.unwrap_or_else(|| invalid(format!("{name}: {}", error.message()), "fix the syntax"))
    })?;
    // In a file of comments only, they would otherwise end up below the new key.
    let heading = if document.is_empty() && !old.trim().is_empty() {
        document.set_trailing("");
        format!("{}\n", old.trim_end())
    } else {
        String::new()
    };
    change(&mut document, key, values)?;
    let mut new = format!("{heading}{document}");
    if new.len() as u64 > files::MAX_BYTES {
        return Err(files::too_large("the changed file"));
    }
    let parsed = toml_file::document(&new, &context)?;
    // A project's file may name the user's sandboxes, so its names are checked when it is loaded.
    if file.file_name().is_some_and(|name| name == "config.toml") {
        load::check_user_file(&parsed, &name)?;
    }
    if encoding::decode(&name, &bytes)?.contains("\r\n") {
        new = new.replace('\n', "\r\n");
    }
    files::replace(&path, new.as_bytes())
}

fn change(document: &mut DocumentMut, key: &str, values: &[&str]) -> Result<()> {
    let not_a_key = || invalid(format!("{key:?} is not a key"), "write one such as env.RUST_LOG");
    let parts = toml_edit::Key::parse(key).map_err(|_| not_a_key())?;
    let mut parts: Vec<_> = parts.iter().map(|part| part.get().to_owned()).collect();
    let option_at = if parts.len() > 2 && matches!(&*parts[0], "sandbox" | "step") { 2 } else { 0 };
    let option = parts.get_mut(option_at).ok_or_else(not_a_key)?;
    *option = option.replace('-', "_");
    let option = option.clone();
    let is_whole = parts.len() == option_at + 1;
    let (last, tables) = parts.split_last().ok_or_else(not_a_key)?;

    let mut table: &mut dyn TableLike = document.as_table_mut();
    for (at, name) in tables.iter().enumerate() {
        let mut new = Table::new();
        new.set_implicit(true);
        let item = if at < option_at { new.into() } else { new.into_inline_table().into() };
        if values.is_empty() && !table.contains_key(name) {
            break;
        }
        table = table.entry(name).or_insert(item).as_table_like_mut().ok_or_else(|| {
            invalid(format!("{name} is not a table in this file"), format!("set {name} as a whole"))
        })?;
        if values.is_empty() && at + 1 == tables.len() {
            table.remove(last);
        }
    }
    let shape = Key::find(&option).map(|key| key.shape);
    let is_list = is_whole && shape.map_or(option == "needs", |shape| shape != Shape::One);
    let is_text = !is_whole && shape == Some(Shape::Named) || option == "run";
    let mut value = match values {
        [] if tables.is_empty() => {
            if document.remove(last).is_none() && shape.is_none() && last != "default" {
                return Err(crate::node::unknown("key", last, &Key::names(&["default"])));
            }
            return Ok(());
        }
        [] => return Ok(()),
        [text] if is_text => (*text).into(),
        [text] if !is_list || typed(text).is_array() => typed(text),
        _ => values.iter().copied().map(typed).collect(),
    };
    match table.get_mut(last) {
        Some(Item::Value(old)) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        _ => drop(table.insert(last, value.into())),
    }
    Ok(())
}

/// A boolean, number, list or table if `text` is written as one, and else the text itself.
fn typed(text: &str) -> Value {
    match text.parse::<Value>() {
        Ok(Value::String(_) | Value::Datetime(_)) | Err(_) => text.into(),
        Ok(value) => value,
    }
}
