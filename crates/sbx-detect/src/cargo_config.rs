//! Cargo's user configuration without its credentials. Mirrors, linkers and aliases are kept,
//! because a warm cache is only found under the source that filled it.

use toml::{Table, Value};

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

/// `None` if the file is unreadable; `Some(None)` if there is nothing to remove from it.
pub(crate) fn without_credentials(text: &[u8]) -> Option<Option<Vec<u8>>> {
    let mut config: Table =
        std::str::from_utf8(text).ok()?.trim_start_matches('\u{feff}').parse().ok()?;
    let original = config.clone();
    config.retain(|name, _| KEPT_TABLES.contains(&name));
    scrub(&mut config);
    // A comment may hold a token that was switched off.
    let is_clean = config == original && !text.contains(&b'#');
    Some((!is_clean).then(|| config.to_string().into_bytes()))
}

fn scrub(table: &mut Table) {
    table.retain(|key, _| {
        !["token", "secret-key", "credential"].iter().any(|word| key.contains(word))
    });
    for (_, value) in table.iter_mut() {
        match value {
            Value::Table(inner) => scrub(inner),
            Value::String(text) => remove_password(text),
            _ => {}
        }
    }
}

fn remove_password(url: &mut String) {
    let Some(start) = url.find("://").map(|scheme| scheme + 3) else { return };
    let authority = url[start..].split('/').next().unwrap_or_default();
    // `git@` in an ssh URL is a login name, but over http a lone name is often a token.
    let is_secret = authority.contains(':') || url[..start].contains("http");
    if let Some(at) = authority.rfind('@').filter(|_| is_secret) {
        url.replace_range(start..=start + at, "");
    }
}

#[test]
fn tokens_passwords_and_variables_are_dropped() {
    let config = r#"
        env = { API_KEY = "dummy-1" }
        http = { proxy = "http://me:dummy-2@proxy" }
        registry = { token = "dummy-3", default = "corp" }
        registries.corp = { index = "sparse+https://me:dummy-4@corp.example/", token = "dummy-5" }
        source.crates-io = { replace-with = "corp" }
    "#;
    let kept =
        String::from_utf8(without_credentials(config.as_bytes()).flatten().unwrap()).unwrap();
    assert!(!kept.contains("dummy"), "{kept}");
    assert!(
        kept.contains("sparse+https://corp.example/") && kept.contains("replace-with"),
        "{kept}"
    );
}
