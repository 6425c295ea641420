//! One entry of Visor's `sandboxes`, with Visor's defaults and its checks.

use std::path::{Path, PathBuf};

use sbx_policy::{Engine, EngineChoice, Network, Workdir};

use crate::codec::{Boolean, Codec, Engines, Text, Volumes, Workdirs, guest_path};
use crate::document::Sandbox;
use crate::layer::{self, Entry};
use crate::node::{Context, Field, Node};
use crate::place::Place;
use crate::{Bind, Key, Result, Setting, invalid};

pub(super) const VISOR_DEFAULT: Place = Place::Default("Visor's default");
const COMMON: [&str; 7] =
    ["engine", "network", "read_only", "workdir", "env_passthrough", "bind_paths", "visor_path"];
const DOCKER_ONLY: [&str; 7] =
    ["image", "dockerfile", "dockerfile_inline", "compose", "service", "resources", "cache"];

pub(super) fn read(
    named: &Field<'_>,
    context: &Context<'_>,
    notices: &mut Vec<String>,
) -> Result<Sandbox> {
    let fields = context.at(named, named.value.fields())?;
    let (engines, line) = match named.value.get("engine") {
        Some(field) => (context.at(field, Engines::read(&field.value, context))?, field.line),
        None => (vec![Engine::Docker.into()], named.line),
    };
    let is_oci =
        |choice: &_| matches!(choice, EngineChoice::Named(engine) if engine.capabilities().oci);
    let is_docker = engines.iter().all(is_oci);
    let is_seatbelt = engines == [Engine::Seatbelt.into()];

    let mut visor_path = (PathBuf::from("/opt/visor"), VISOR_DEFAULT);
    let mut entries = vec![
        Entry::new(context, line, Setting::Engine(engines)),
        Entry { setting: Setting::Net(Network::Host), place: VISOR_DEFAULT },
        Entry { setting: Setting::Workdir(Workdir::At("/workspace".into())), place: VISOR_DEFAULT },
    ];
    for field in fields {
        match &*field.key {
            key if !is_docker && DOCKER_ONLY.contains(&key) => {
                let error =
                    invalid("this key is for the docker engine", "remove it, or use docker");
                return context.at(field, Err(error));
            }
            "engine" => {}
            "visor_path" => {
                let path = context.at(field, plain(&field.value).and_then(guest_path))?;
                visor_path = (path, context.place(field.line));
            }
            "env_passthrough" => entries.extend(passthrough(field, context, notices)?),
            key @ ("read_only" | "image" | "service") => {
                entries.extend(read_as(key, field, context)?)
            }
            "bind_paths" => {
                for item in field.value.items() {
                    let mut bind = bind(field, item, context)?;
                    bind.guest = bind.guest.filter(|_| !is_seatbelt);
                    entries.push(Entry::new(context, item.line, Setting::Bind(bind)));
                }
            }
            "resources" => {
                for limit in context.at(field, field.value.fields())? {
                    entries.extend(match &*limit.key {
                        "memory" => read_as("memory", limit, context)?,
                        "cpu" => read_as("cpus", limit, context)?,
                        _ => return Err(context.unknown(limit, &["memory", "cpu"])),
                    });
                }
            }
            _ => match context.at(field, single(field, context))? {
                Some(setting) => entries.push(Entry::new(context, field.line, setting)),
                None => return Err(context.unknown(field, &[COMMON, DOCKER_ONLY].concat())),
            },
        }
    }
    if let Some(ttl) = named.value.get("cache").and_then(|cache| cache.value.get("ttl"))
        && !ttl.value.text().is_ok_and(is_visors_ttl)
    {
        let place = context.place(ttl.line);
        notices.push(format!("{place}: Visor reads this `ttl` otherwise; write whole d, h and m"));
    }
    let has = |key| named.value.get(key).is_some();
    if is_docker {
        context.at(named, check_source(has))?;
    }
    entries.retain(|entry| match entry.setting {
        Setting::Dockerfile(_) => !has("dockerfile_inline"),
        Setting::Service(_) => has("compose"),
        Setting::Workdir(_) => !is_seatbelt,
        _ => true,
    });
    let visor_path = Some(visor_path).filter(|_| !is_seatbelt);
    Ok(Sandbox { entries, visor_path, ..Sandbox::default() })
}

/// Visor knows only whole days, hours and minutes, and takes anything else for seven days.
fn is_visors_ttl(text: &str) -> bool {
    text.split_inclusive(['d', 'h', 'm']).all(|part| {
        part.strip_suffix(['d', 'h', 'm']).is_some_and(|count| count.trim().parse::<u64>().is_ok())
    })
}

/// The setting for a key that has one value, or `None` if the key is unknown.
fn single(field: &Field<'_>, context: &Context<'_>) -> Result<Option<Setting>> {
    let value = &field.value;
    Ok(Some(match &*field.key {
        "network" if Boolean::read(value, context)? => Setting::Net(Network::Host),
        "network" => Setting::Net(Network::Off),
        "workdir" => Setting::Workdir(plain(value).and(Workdirs::read(value, context))?),
        "dockerfile" => Setting::Dockerfile(context.path(plain(value)?, context.project)?),
        "compose" => Setting::Compose(context.path(plain(value)?, context.project)?),
        "cache" => {
            Setting::CacheVolumes(Volumes::read_as(value, context, ["prefix", "fallback_prefix"])?)
        }
        "dockerfile_inline" => {
            let text = Text::read(value, context)?;
            if !text.lines().any(|line| line.trim_start().to_uppercase().starts_with("FROM ")) {
                return Err(invalid(
                    "there is no FROM line",
                    "start with one, such as FROM alpine",
                ));
            }
            Setting::DockerfileInline(text)
        }
        _ => return Ok(None),
    }))
}

fn check_source(has: impl Fn(&'static str) -> bool) -> Result<()> {
    const HINT: &str = "give exactly one of image, dockerfile, dockerfile_inline and compose";
    let sources = [has("image"), has("dockerfile") || has("dockerfile_inline"), has("compose")];
    match sources.into_iter().filter(|&given| given).count() {
        0 => Err(invalid("a docker sandbox has no image", HINT)),
        1 if has("compose") && !has("service") => {
            Err(invalid("a compose file is given without a service", "add the key `service`"))
        }
        1 => Ok(()),
        _ => Err(invalid("a docker sandbox has several images", HINT)),
    }
}

/// The text of a path, in which Visor refuses `..` anywhere.
fn plain<'n>(node: &'n Node<'_>) -> Result<&'n str> {
    match node.text()? {
        text if text.contains("..") => {
            Err(invalid(format!("{text:?} holds `..`"), "write the path without it"))
        }
        text => Ok(text),
    }
}

fn bind(list: &Field<'_>, item: &Node<'_>, context: &Context<'_>) -> Result<Bind> {
    let (mut host, mut guest, mut writable) = (None, None, false);
    for field in context.at(list, item.fields())? {
        let text = || plain(&field.value);
        match &*field.key {
            // A relative path starts where the process stands, as in Visor.
            "host" => {
                let path = text().and_then(|text| context.path(text, Path::new("")));
                host = Some(context.at(field, path)?);
            }
            "container" => guest = Some(context.at(field, text().and_then(guest_path))?),
            "read_only" => writable = !context.at(field, Boolean::read(&field.value, context))?,
            _ => return Err(context.unknown(field, &["host", "container", "read_only"])),
        }
    }
    let missing = || context.place(item.line).error("no host path is given", "add the key `host`");
    Ok(Bind { host: host.ok_or_else(missing)?, guest, writable })
}

/// Reads `field` as sbx's option `key`.
pub(super) fn read_as(key: &str, field: &Field<'_>, context: &Context<'_>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let key = Key::find(key).ok_or_else(|| context.unknown(field, &Key::names(&[])))?;
    layer::read(key, field, context, &mut entries)?;
    Ok(entries)
}

/// Visor knows only a trailing `*`. Any other wild pattern must not pass more here than there.
pub(super) fn passthrough(
    field: &Field<'_>,
    context: &Context<'_>,
    notices: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let mut entries = read_as("pass_env", field, context)?;
    entries.retain(|Entry { setting, place }| {
        let Setting::PassEnv(pattern) = setting else { return true };
        let is_inert = pattern.strip_suffix('*').unwrap_or(pattern).contains(['*', '?']);
        if is_inert {
            notices.push(format!("{place}: {pattern:?} matches nothing: only a last `*` is wild"));
        }
        !is_inert
    });
    Ok(entries)
}
