//! Cache volumes.

use sbx_testkit::{Run, Who};

use crate::dock::Dock;

/// Appends `word` to a cached file, and gives the file.
fn append(dock: &Dock, settings: &str, word: &str) -> String {
    dock.file("outside/sbx.toml", format!("[cache_volumes]\npaths = ['deps/cache']\n{settings}\n"));
    let script = format!("printf {word} >> deps/cache/log && cat deps/cache/log");
    dock.sh(&["--config", &dock.text("outside/sbx.toml")], &script).ok()
}

#[test]
fn a_cache_follows_the_branch_and_starts_from_the_fallback() {
    let dock = dock!(Who::User);
    dock.init_git();
    assert_eq!(append(&dock, "", "a"), "a");
    dock.host("git switch -qc feature/x").ok();
    assert_eq!(append(&dock, "fallback_scope = 'main'", "b"), "ab");
    assert_eq!(append(&dock, "scope = 'main'", "c"), "ac");
    assert_eq!(dock.host("ls").ok(), "README");
    assert_eq!(append(&dock!(Who::User), "scope = 'main'", "other"), "other");
}

#[test]
fn old_and_surplus_scopes_are_evicted() {
    let dock = dock!(Who::User);
    let in_scope =
        |scope: &str, more: &str, word| append(&dock, &format!("scope = '{scope}'\n{more}"), word);
    in_scope("evicted", "", "a");
    in_scope("second", "", "b");
    in_scope("third", "max_scopes = 2", "c");
    assert!(!dock.docker.client(&["volume", "ls", "-q"]).run().ok().contains("sbx-cache-evicted"));
    assert_eq!(in_scope("second", "", "d"), "bd");
    assert_eq!(in_scope("second", "ttl = '1ms'", "e"), "e");
}

#[test]
fn a_link_in_the_way_is_not_followed() {
    let dock = dock!(Who::User);
    dock.host("ln -s ../../outside deps").ok();
    let config = dock.file("home/sbx.toml", "cache_volumes = ['deps/cache']\n");
    dock.sh(&["--config", config.to_str().unwrap()], ":").refuses(&["needs a folder", "link"]);
    assert!(!dock.path("outside/cache").exists());
}
