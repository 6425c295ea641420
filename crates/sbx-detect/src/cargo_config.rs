//! Cargo's user configuration without its credentials. Mirrors, linkers and aliases are kept,
//! because a warm cache is only found under the source that filled it.

use std::path::PathBuf;

use sbx_git::small_file;
use sbx_settings::Format;
use toml::Table;

use crate::Tool;

#[rustfmt::skip]
const KEPT_TABLES: &[&str] = &[
    "alias", "build", "net", "patch", "profile", "registries", "registry", "resolver", "source",
    "target", "term", "unstable",
];

/// The file at `path` if there is nothing to remove from it, else a copy. `None` if it is unreadable.
pub(crate) fn provide(path: PathBuf) -> Option<Tool> {
    let text = String::from_utf8(small_file::read(&path)?).ok()?;
    let original: Table = text.trim_start_matches('\u{feff}').parse().ok()?;
    let kept = without_credentials(original.clone())?;
    // A comment may hold a token that was switched off.
    Some(match kept == original.to_string() && !text.contains('#') {
        true => Tool::Toolchain(path),
        false => Tool::Config(path, kept.into_bytes()),
    })
}

fn without_credentials(mut config: Table) -> Option<String> {
    config.retain(|name, _| KEPT_TABLES.contains(&name));
    Some(Format::Toml.scrub(&config.to_string(), true)?.text)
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
    let kept = without_credentials(config.parse().unwrap()).unwrap();
    assert!(!kept.contains("dummy"), "{kept}");
    for part in
        ["sparse+https://corp.example/", "replace-with", "ssh://git@", "https://corp.example/c"]
    {
        assert!(kept.contains(part), "no {part} in {kept}");
    }
}
