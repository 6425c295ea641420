//! Cargo's user configuration without its credentials. Mirrors, linkers and aliases are kept,
//! because a warm cache is only found under the source that filled it.

use std::path::PathBuf;

use toml::{Table, Value};

use sbx_git::small_file;

use crate::Tool;

const KEPT_TABLES: &[&str] = &[
    "alias",
    "build",
    "net",
    "patch",
    "profile",
    "registries",
    "registry",
    "resolver",
    "source",
    "target",
    "term",
    "unstable",
];

/// The file at `path` if there is nothing to remove from it, else a copy. `None` if it is unreadable.
pub(crate) fn provide(path: PathBuf) -> Option<Tool> {
    let text = String::from_utf8(small_file::read(&path)?).ok()?;
    let original: Table = text.trim_start_matches('\u{feff}').parse().ok()?;
    let config = without_credentials(original.clone());
    // A comment may hold a token that was switched off.
    Some(match config == original && !text.contains('#') {
        true => Tool::Toolchain(path),
        false => Tool::Config(path, config.to_string().into_bytes()),
    })
}

fn without_credentials(mut config: Table) -> Table {
    config.retain(|name, _| KEPT_TABLES.contains(&name));
    scrub_table(config)
}

/// A key can be a URL too, as in `[patch."https://..."]`.
fn scrub_table(table: Table) -> Table {
    let is_secret = |key: &str| {
        !key.contains("://")
            && ["token", "secret-key", "credential"].iter().any(|word| key.contains(word))
    };
    let kept = table.into_iter().filter(|(key, _)| !is_secret(key));
    kept.map(|(key, value)| (without_logins(&key), scrub(value))).collect()
}

fn scrub(value: Value) -> Value {
    match value {
        Value::Table(table) => Value::Table(scrub_table(table)),
        Value::Array(items) => Value::Array(items.into_iter().map(scrub).collect()),
        Value::String(text) => Value::String(without_logins(&text)),
        other => other,
    }
}

/// `text` without the user and password of each URL in it.
fn without_logins(text: &str) -> String {
    let mut kept = String::new();
    for piece in text.split_inclusive("://") {
        let authority = piece.split(['/', ' ']).next().unwrap_or_default();
        let login = authority.rfind('@').map_or("", |at| &authority[..=at]);
        // `git@` in an ssh URL is a login name, but over http a lone name is often a token.
        let is_secret = kept.ends_with("http://")
            || kept.ends_with("https://")
            || !kept.is_empty() && login.contains(':');
        kept += if is_secret { &piece[login.len()..] } else { piece };
    }
    kept
}

#[test]
fn tokens_passwords_and_variables_are_dropped() {
    let config = r#"
        env = { API_KEY = "dummy-1" }
        http = { proxy = "http://me:dummy-2@proxy" }
        registry = { token = "dummy-3", default = "corp" }
        registries.corp = { index = "sparse+https://me:dummy-4@corp.example/", token = "dummy-5" }
        source.crates-io = { replace-with = "corp" }
        source."git+https://me:dummy-6@corp.example/a" = { replace-with = "corp" }
        patch."https://dummy-7@corp.example/b".b = { git = "ssh://git@corp.example/b" }
        alias.one = ["install", "--git", "https://me:dummy-8@corp.example/c"]
        alias.two = "install --index https://corp.example/ --git https://dummy-9@corp.example/d"
    "#;
    let kept = without_credentials(config.parse().unwrap()).to_string();
    assert!(!kept.contains("dummy"), "{kept}");
    for part in
        ["sparse+https://corp.example/", "replace-with", "ssh://git@", "https://corp.example/c"]
    {
        assert!(kept.contains(part), "no {part} in {kept}");
    }
}
