//! Values that hold paths.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use sbx_policy::{CacheVolumes, Policy, Workdir};
use serde_json::{Value as Json, json};
use toml_edit::{InlineTable, Value};

use super::scalars::{Boolean, Count, Text, Time};
use super::value::{Codec, Input, Writer, one_or_many, os_string, utf8};
use crate::node::{Context, Data, Node, unknown};
use crate::{Bind, Result, invalid};

pub(crate) struct HostPath;

impl Codec for HostPath {
    type Value = PathBuf;

    const FORM: &str = "A path";
    const INPUT: Input = Input::Path;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<PathBuf> {
        context.path(node.text()?, context.dir)
    }

    fn write(path: &PathBuf, writer: &mut Writer) -> Value {
        writer.text(path).into()
    }

    fn parse_flag(word: &OsStr) -> Result<PathBuf> {
        if word.is_empty() {
            return Err(invalid("the path is empty", "name a file or folder"));
        }
        Ok(word.into())
    }

    fn host_path(path: &mut PathBuf) -> Option<&mut PathBuf> {
        Some(path)
    }
}

pub(crate) struct RestrictedPath;

impl Codec for RestrictedPath {
    type Value = PathBuf;

    const FORM: &str = HostPath::FORM;
    const INPUT: Input = Input::Path;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<PathBuf> {
        let text = node.text()?;
        let path = context.path(text, context.restricted_dir)?;
        // A missing path is no error in a file, so a pattern here would restrict nothing.
        if text.contains('*') && path.symlink_metadata().is_err() {
            let message = format!("{text:?} is a pattern, but this key takes literal paths");
            return Err(invalid(message, "use hide_glob, or name each path"));
        }
        Ok(path)
    }

    fn write(path: &PathBuf, writer: &mut Writer) -> Value {
        HostPath::write(path, writer)
    }

    fn parse_flag(word: &OsStr) -> Result<PathBuf> {
        HostPath::parse_flag(word)
    }

    fn host_path(path: &mut PathBuf) -> Option<&mut PathBuf> {
        Some(path)
    }
}

pub(crate) struct Glob;

impl Codec for Glob {
    type Value = String;

    const FORM: &str = "A pattern. One without `/` matches at any depth of the project";

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<String> {
        let text = node.text()?;
        let (dir, is_relative) = (context.restricted_dir, !Path::new(text).has_root());
        let is_anchored = is_relative && text.trim_end_matches('/').contains('/');
        let pattern = match context.split_home(text)? {
            Some((home, rest)) => below(home, rest),
            None if is_anchored && dir.has_root() && dir != context.project => below(dir, text),
            None => text.to_owned(),
        };
        // The policy checks it again; here the error still has its line.
        if pattern.contains(['[', '{', '}', '\\']) || pattern.trim_end_matches('/').is_empty() {
            Policy::builder("/").hide_glob(&pattern).build()?;
        }
        Ok(pattern)
    }

    fn write(pattern: &String, _: &mut Writer) -> Value {
        pattern.into()
    }

    fn parse_flag(word: &OsStr) -> Result<String> {
        utf8(word).map(str::to_owned)
    }
}

/// The pattern `rest` under the literal folder `dir`.
pub(crate) fn below(dir: &Path, rest: &str) -> String {
    let mut pattern = String::new();
    for c in dir.to_string_lossy().trim_end_matches('/').chars() {
        match c {
            '*' | '?' | '[' | ']' | '{' | '}' => pattern.extend(['[', c, ']']),
            '\\' => pattern.push_str(if cfg!(windows) { "/" } else { "\\\\" }),
            // Bytes that are not UTF-8 cannot be spelled, but `*` matches them.
            '\u{fffd}' if pattern.ends_with('*') => {}
            '\u{fffd}' => pattern.push('*'),
            _ => pattern.push(c),
        }
    }
    format!("{pattern}/{rest}")
}

pub(crate) fn guest_path(text: &str) -> Result<PathBuf> {
    let path = Path::new(text);
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if !text.starts_with('/') || climbs || path.parent().is_none() {
        return Err(invalid(
            format!("{text:?} cannot be a place inside the sandbox"),
            "use an absolute path below / without `..`, such as /workspace",
        ));
    }
    Ok(text.trim_end_matches('/').into())
}

pub(crate) struct Workdirs;

impl Codec for Workdirs {
    type Value = Workdir;

    const FORM: &str = r#"`"host"` or an absolute path"#;
    const INPUT: Input = Input::Path;

    fn read(node: &Node<'_>, _: &Context<'_>) -> Result<Workdir> {
        match node.text()?.trim() {
            text if text.eq_ignore_ascii_case("host") => Ok(Workdir::Host),
            text => guest_path(text).map(Workdir::At),
        }
    }

    fn write(workdir: &Workdir, writer: &mut Writer) -> Value {
        match workdir {
            Workdir::At(path) => writer.text(path).into(),
            _ => "host".into(),
        }
    }

    fn parse_flag(word: &OsStr) -> Result<Workdir> {
        HostPath::parse_flag(word).map(Workdir::from)
    }
}

pub(crate) struct Binds;

impl Codec for Binds {
    type Value = Bind;

    const FORM: &str =
        r#"`{ host = "~/data", guest = "/data", read_only = true }` or `"HOST:GUEST[:rw]"`"#;

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<Bind> {
        if let Data::Text(text) = &node.data {
            let writable = text.ends_with(":rw");
            let paths = text.strip_suffix(":rw").or(text.strip_suffix(":ro")).unwrap_or(text);
            let (host, guest) = paths.rsplit_once(':').ok_or_else(|| {
                invalid(format!("{text:?} names no place inside"), "write HOST:GUEST[:rw]")
            })?;
            return Ok(Bind::new(context.path(host, context.dir)?, guest_path(guest)?, writable));
        }
        let (mut host, mut guest, mut writable) = (None, None, false);
        for field in node.fields()? {
            match &*field.key {
                "host" => host = Some(HostPath::read(&field.value, context)?),
                "guest" => guest = Some(guest_path(field.value.text()?)?),
                "read_only" => writable = !Boolean::read(&field.value, context)?,
                other => return Err(unknown("key", other, &["host", "guest", "read_only"])),
            }
        }
        let host = host.ok_or_else(|| invalid("no host path is given", "add the key `host`"))?;
        Ok(Bind { host, guest, writable })
    }

    fn write(bind: &Bind, writer: &mut Writer) -> Value {
        let mut table = InlineTable::new();
        table.insert("host", HostPath::write(&bind.host, writer));
        table.extend(bind.guest.as_ref().map(|guest| ("guest", writer.text(guest))));
        table.extend(bind.writable.then_some(("read_only", false)));
        table.into()
    }

    fn schema() -> Json {
        json!({
            "type": ["object", "string"],
            "properties": {"host": Text::schema(), "guest": Text::schema(), "read_only": Boolean::schema()},
            "required": ["host"],
            "additionalProperties": false,
        })
    }

    fn parse_flag(word: &OsStr) -> Result<Bind> {
        let bytes = word.as_encoded_bytes();
        let paths = bytes.strip_suffix(b":rw").or(bytes.strip_suffix(b":ro")).unwrap_or(bytes);
        // The place inside is absolute, so a colon before anything else belongs to a path.
        let at = paths.windows(2).rposition(|pair| pair == b":/").filter(|at| *at > 0);
        let at = at.ok_or_else(|| {
            let hint = "write one such as ./data:/data or ./out:/out:rw";
            invalid("it is not HOST:GUEST with an absolute GUEST", hint)
        })?;
        Ok(Bind::new(os_string(&paths[..at]), os_string(&paths[at + 1..]), bytes.ends_with(b":rw")))
    }

    fn host_path(bind: &mut Bind) -> Option<&mut PathBuf> {
        Some(&mut bind.host)
    }
}

pub(crate) struct Volumes;

impl Volumes {
    /// Reads the table, in which the scope and its fallback have the keys given.
    pub(crate) fn read_as(
        node: &Node<'_>,
        context: &Context<'_>,
        [scope, fallback]: [&str; 2],
    ) -> Result<CacheVolumes> {
        let paths = |node: &Node<'_>| -> Result<Vec<PathBuf>> {
            let path = |item| match Text::read(item, context)? {
                text if text.contains("..") => {
                    Err(invalid(format!("{text:?} holds `..`"), "write the path without it"))
                }
                text => Ok(text.strip_suffix('/').unwrap_or(&text).into()),
            };
            node.items().iter().map(path).collect()
        };
        let mut volumes = CacheVolumes::default();
        match &node.data {
            Data::Table(fields) => {
                for field in fields.iter() {
                    let value = &field.value;
                    match &*field.key {
                        "paths" => volumes.paths = paths(value)?,
                        "ttl" => volumes.ttl = Time::read(value, context)?,
                        "max_scopes" => volumes.max_scopes = Count::read(value, context)? as usize,
                        key if key == scope => volumes.scope = Some(Text::read(value, context)?),
                        key if key == fallback => {
                            volumes.fallback_scope = Some(Text::read(value, context)?);
                        }
                        other => {
                            let valid = ["paths", scope, fallback, "ttl", "max_scopes"];
                            return Err(unknown("key", other, &valid));
                        }
                    }
                }
            }
            _ => volumes.paths = paths(node)?,
        }
        if volumes.paths.is_empty() {
            return Err(invalid("no folder is named", "list the folders to keep under `paths`"));
        }
        Ok(volumes)
    }
}

impl Codec for Volumes {
    type Value = CacheVolumes;

    const FORM: &str = "A table of `paths`, `scope` (default: the git branch), `fallback_scope`, \
        `ttl` (`\"7d\"`) and `max_scopes` (10)";

    fn read(node: &Node<'_>, context: &Context<'_>) -> Result<CacheVolumes> {
        Self::read_as(node, context, ["scope", "fallback_scope"])
    }

    fn write(volumes: &CacheVolumes, writer: &mut Writer) -> Value {
        let mut table = InlineTable::new();
        table.insert("paths", volumes.paths.iter().map(|path| writer.text(path)).collect());
        table.extend(volumes.scope.as_ref().map(|scope| ("scope", scope)));
        table.extend(volumes.fallback_scope.as_ref().map(|scope| ("fallback_scope", scope)));
        table.insert("ttl", Time::write(&volumes.ttl, writer));
        table.insert("max_scopes", i64::try_from(volumes.max_scopes).unwrap_or(i64::MAX).into());
        table.into()
    }

    fn schema() -> Json {
        json!({
            "type": ["object", "array", "string"],
            "items": Text::schema(),
            "properties": {
                "paths": one_or_many(Text::schema()),
                "scope": Text::schema(),
                "fallback_scope": Text::schema(),
                "ttl": Time::schema(),
                "max_scopes": Count::schema(),
            },
            "required": ["paths"],
            "additionalProperties": false,
        })
    }
}
