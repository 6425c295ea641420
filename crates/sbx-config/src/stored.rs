//! Flags as a policy to keep.

use std::path::Path;

use toml_edit::{Array, DocumentMut, Item};

use crate::codec::Writer;
use crate::declaration::Shape;
use crate::layer::{Entry, standing};
use crate::node::Context;
use crate::place::Place;
use crate::{Result, Setting, invalid, toml_file};

/// Merges `flags` into the TOML options `stored`, which may be empty, and returns the new text.
///
/// Later wins and lists add up, as between layers. A relative path that exists in `cwd` is made
/// absolute, unless it is for `write`; any other starts at the project when
/// [`Sources::stored`](crate::Sources::stored) reads the text.
pub fn merge_stored(stored: &str, flags: &[Setting], cwd: &Path) -> Result<String> {
    let mut entries = read(stored)?;
    let flags = flags.iter().flat_map(|flag| anchored(flag, cwd));
    entries.extend(flags.map(|setting| Entry { setting, place: Place::Flag }));
    write(&entries)
}

/// The TOML options `stored`, with each path in `project` made relative, so that they say the same
/// of a copy of that folder.
pub fn portable_stored(stored: &str, project: &Path, home: &Path) -> Result<String> {
    let within = |path: &Path| {
        let path = path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home.join(rest));
        let real = |path: &Path| path.canonicalize().ok();
        let rest = match path.strip_prefix(project) {
            Ok(rest) => rest.to_owned(),
            Err(_) if path.is_relative() => return None,
            Err(_) => real(&path)?.strip_prefix(real(project)?).ok()?.to_owned(),
        };
        Some(Path::new(".").join(rest))
    };
    let (mut entries, mut is_changed) = (read(stored)?, false);
    for Entry { setting, .. } in &mut entries {
        let before = setting.clone();
        if let Setting::HideGlob(pattern) = setting {
            within(pattern.as_ref()).inspect(|rest| *pattern = rest.display().to_string());
        } else if let Some(path) = setting.host_path_mut() {
            within(path).inspect(|rest| path.clone_from(rest));
        }
        is_changed |= before != *setting;
    }
    if is_changed { write(&entries) } else { Ok(stored.to_owned()) }
}

fn read(stored: &str) -> Result<Vec<Entry>> {
    toml_file::options(stored, &Context::as_written("the stored policy"))
}

fn write(entries: &[Entry]) -> Result<String> {
    let (mut document, standing) = (DocumentMut::new(), standing(entries.iter().collect()));
    for (at, Entry { setting, .. }) in standing.iter().enumerate() {
        if standing[..at].iter().any(|earlier| earlier.setting == *setting) {
            continue;
        }
        let mut writer = Writer::default();
        let value = setting.write(&mut writer);
        if writer.is_lossy {
            let what = setting
                .variable()
                .map_or_else(|| setting.display(), |name| name.display().to_string());
            return Err(invalid(
                format!("{} {what:?} is not UTF-8, so it cannot be stored", setting.key()),
                "rename it, or give the flag with each run",
            ));
        }
        if setting.shape() == Shape::One {
            document[setting.key()] = value.into();
        } else if let Some(list) =
            document.entry(setting.key()).or_insert(Item::from(Array::new())).as_array_mut()
        {
            list.push(value);
        }
    }
    let text = document.to_string();
    read(&text)?;
    Ok(text)
}

/// The TOML options `stored` without `keys`. `env.NAME` and `secret.NAME` name one variable.
pub fn remove_stored(stored: &str, keys: &[String]) -> Result<String> {
    if keys.is_empty() {
        return Ok(stored.to_owned());
    }
    let mut document: DocumentMut = stored
        .parse()
        .map_err(|_| invalid("the stored policy is damaged", "create the workspace anew"))?;
    for key in keys {
        let was_set = match key.split_once('.') {
            None => document.remove(&key.replace('-', "_")).is_some(),
            Some((list, name)) => {
                document.get_mut(list).and_then(Item::as_array_mut).is_some_and(|items| {
                    let before = items.len();
                    items.retain(|item| {
                        item.as_str().and_then(|it| it.split('=').next()) != Some(name)
                    });
                    items.len() < before
                })
            }
        };
        if !was_set {
            let message = format!("the workspace does not set {key:?}");
            return Err(invalid(message, "see `sbx workspace show`"));
        }
    }
    Ok(document.to_string())
}

fn anchored(flag: &Setting, cwd: &Path) -> Vec<Setting> {
    let mut anchored = flag.clone();
    let Some(path) = anchored.host_path_mut().filter(|path| !path.starts_with("~")) else {
        return vec![anchored];
    };
    let full = cwd.join(&path);
    let is_secret = matches!(flag, Setting::Secret(_) | Setting::GithubToken(_));
    // Such a name as `.git/config` may exist in `cwd` too, in a project that is not meant.
    let is_in_project = matches!(flag, Setting::Write(_)) && !path.starts_with("..");
    if is_secret || !is_in_project && full.symlink_metadata().is_ok() {
        *path = full.components().collect();
    }
    match flag {
        // As a flag, a relative restriction holds in the project too.
        Setting::Hide(_) | Setting::Protect(_) => vec![flag.clone(), anchored],
        _ => vec![anchored],
    }
}
