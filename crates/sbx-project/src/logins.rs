//! The login that Docker's settings hold for a registry.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::context::Context;

/// Docker Hub's name in these settings.
const HUB: &str = "https://index.docker.io/v1/";
/// The user whose password is an identity token.
const TOKEN_USER: &str = "<token>";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    auths: BTreeMap<String, Stored>,
    cred_helpers: BTreeMap<String, String>,
    creds_store: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperReply {
    username: String,
    secret: String,
}

/// The user name and password for `registry`. The error says why the settings could not be used.
pub(crate) fn find(context: &Context, registry: &str) -> Result<Option<(String, String)>, String> {
    let folder = context.env.path("DOCKER_CONFIG").map(Into::into);
    let path = folder.unwrap_or_else(|| context.user.home.join(".docker")).join("config.json");
    let text = match std::fs::read_to_string(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|cause| format!("cannot read {path:?}: {cause}"))?,
    };
    // The parser's message could quote a password.
    let settings: Settings = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| format!("{path:?} is not valid at line {}", cause.line()))?;
    let helper = entry_for(&settings.cred_helpers, registry).unwrap_or(&settings.creds_store);
    if !helper.is_empty() {
        return ask(context, helper, if registry == "docker.io" { HUB } else { registry });
    }
    let Some(stored) = entry_for(&settings.auths, registry) else { return Ok(None) };
    if !stored.identitytoken.is_empty() {
        return Ok(Some((TOKEN_USER.into(), stored.identitytoken.clone())));
    }
    if stored.auth.is_empty() {
        let login = (stored.username.clone(), stored.password.clone());
        return Ok(Some(login).filter(|(username, _)| !username.is_empty()));
    }
    let pair =
        BASE64_STANDARD.decode(stored.auth.trim()).ok().and_then(|it| String::from_utf8(it).ok());
    let login = pair.as_ref().and_then(|pair| pair.split_once(':'));
    let (username, password) = login.ok_or_else(|| format!("{path:?} has a damaged \"auth\""))?;
    Ok(Some((username.into(), password.into())))
}

/// A key is a registry's host, or a URL of it.
fn entry_for<'a, T>(entries: &'a BTreeMap<String, T>, registry: &str) -> Option<&'a T> {
    let is_for = |key: &str| {
        let host = key.split_once("://").map_or(key, |(_, rest)| rest).split('/').next();
        host == Some(registry) || registry == "docker.io" && host == Some("index.docker.io")
    };
    entries.get(registry).or_else(|| entries.iter().find(|(key, _)| is_for(key)).map(|(_, it)| it))
}

fn ask(context: &Context, helper: &str, server: &str) -> Result<Option<(String, String)>, String> {
    let (name, env) =
        (format!("docker-credential-{helper}"), context.env.outside(&context.project(None)));
    let program = env.find_program(&name).ok_or_else(|| format!("{name:?} is not on PATH"))?;
    let run = || {
        let mut command = Command::new(program);
        command.arg("get").env_clear().envs(env.iter()).current_dir("/");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // One that does not listen says more by its answer.
        let _ = child.stdin.take().map(|mut input| input.write_all(server.as_bytes()));
        child.wait_with_output()
    };
    let answer = run().map_err(|cause| format!("cannot run {name:?}: {cause}"))?;
    match serde_json::from_slice::<HelperReply>(&answer.stdout) {
        Ok(HelperReply { username, secret }) => {
            Ok(Some((username, secret)).filter(|it| !it.1.is_empty()))
        }
        Err(_) if answer.stdout.starts_with(b"credentials not found") => Ok(None),
        Err(_) => Err(format!("{name:?} gave no login ({})", answer.status)),
    }
}

#[test]
fn a_login_goes_to_its_own_registry_alone() {
    let entries =
        BTreeMap::from([HUB, "https://a.test/v2/", "b.test:5000"].map(|it| (it.into(), it)));
    let found = ["docker.io", "a.test", "b.test:5000", "b.test", "test"]
        .map(|it| entry_for(&entries, it).copied());
    assert_eq!(found, [Some(HUB), Some("https://a.test/v2/"), Some("b.test:5000"), None, None]);
}
