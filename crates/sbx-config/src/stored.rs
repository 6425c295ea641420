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
    // With `~` as the home directory and no folder, paths come back as they were written.
    let none = Path::new("");
    let context = Context::new("the stored policy", none, none, Some(Path::new("~")));
    let mut entries = toml_file::options(stored, &context)?;
    let flags = flags.iter().flat_map(|flag| anchored(flag, cwd));
    entries.extend(flags.map(|setting| Entry { setting, place: Place::Flag }));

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
    toml_file::options(&text, &context)?;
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
