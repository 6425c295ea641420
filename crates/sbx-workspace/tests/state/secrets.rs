//! The encrypted store.

use std::fs;

use sbx_workspace::SecretStore;

use crate::support::{
    Home, assert_fails, child, eight_at_once, is_child, mode, read, shell, succeed,
};

const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

#[test]
fn values_come_back_exactly_and_appear_nowhere() {
    let home = Home::new();
    let store = home.secrets();
    assert_fails(store.get("api"), "there is no secret");
    assert!(store.list().unwrap().is_empty() && !home.path("secrets").exists());
    for value in [&b""[..], b"\xff\0\r\n", b"dummy"] {
        store.set("api", value).unwrap();
        assert_eq!(store.get("api").unwrap().expose(), value);
    }
    let file = read(home.path("secrets/secrets.toml"));
    assert!(!file.contains("dummy") && !file.contains(&hex::encode("dummy")));
    assert_eq!(format!("{:?}", store.get("api").unwrap()), "Secret(..)");
    assert!(!store.set("api=dummy", b"").unwrap_err().to_string().contains("dummy"));
    let modes =
        ["", "secret.key", "secrets.toml"].map(|name| mode(home.path("secrets").join(name)));
    assert_eq!(modes, [0o700, 0o600, 0o600]);

    store.set("api", b"dummy").unwrap();
    assert_ne!(read(home.path("secrets/secrets.toml")), file, "each write has its own nonce");
    store.remove("api").unwrap();
    assert_fails(store.remove("api"), "there is no secret");
}

#[test]
fn eight_first_writers_agree_on_one_key_and_lose_nothing() {
    let home = Home::new();
    eight_at_once(|n| {
        home.secrets().set(&n.to_string(), &[n as u8]).unwrap();
        home.secrets().get(&n.to_string()).unwrap();
    });
    for n in 0..8 {
        assert_eq!(home.secrets().get(&n.to_string()).unwrap().expose(), [n]);
    }
}

#[test]
fn the_variable_replaces_the_key_file() {
    if is_child() {
        return SecretStore::new("secrets").set("api", b"dummy").unwrap();
    }
    let home = Home::new();
    succeed(child(&[]).current_dir(home.path("")).env("SBX_SECRET_KEY", format!("{KEY}\n")));
    assert!(!home.path("secrets/secret.key").exists());
    assert_eq!(home.secrets().key(Some(KEY)).get("api").unwrap().expose(), b"dummy");
}

#[test]
fn a_wrong_or_missing_key_changes_nothing() {
    let home = Home::new();
    home.secrets().key(Some(KEY)).set("api", b"dummy").unwrap();
    let before = read(home.path("secrets/secrets.toml"));
    let other = "f".repeat(64);
    for (key, cause) in [(None, "missing"), (Some(&*other), "not the one"), (Some("abc"), "not 64")]
    {
        let store = home.secrets().key(key);
        assert_fails(store.get("api"), cause);
        assert_fails(store.set("new", b"x"), cause);
        assert_fails(store.ensure_key(), cause);
        assert_eq!(store.list().unwrap(), ["api"]);
    }
    assert_eq!(read(home.path("secrets/secrets.toml")), before);
    assert!(!home.path("secrets/secret.key").exists());

    home.secrets().remove("api").unwrap();
    home.secrets().set("api", b"under a new key").unwrap();
}

#[test]
fn tampering_is_noticed() {
    let home = Home::new();
    let store = home.secrets();
    store.set("public", b"dummy").unwrap();
    store.set("spared", b"dummy").unwrap();
    let path = home.path("secrets/secrets.toml");
    let original = read(&path);

    fs::write(&path, original.replace("public =", "renamed =")).unwrap();
    assert_fails(store.get("renamed"), "damaged");
    fs::write(&path, original.replace("public = \"", "public = \"00")).unwrap();
    assert_fails(store.get("public"), "damaged");
    store.get("spared").unwrap();
    shell(&home.path("secrets"), "chmod 644 secret.key");
    assert_fails(store.get("spared"), "other users");

    for (text, cause) in [("version = 2", "format version 2"), ("", "damaged")] {
        fs::write(&path, text).unwrap();
        assert_fails(store.set("new", b""), cause);
        assert_eq!(read(&path), text);
    }
}

#[test]
fn the_version_1_fixture_opens() {
    let home = Home::new();
    let folder = home.copy_fixture("secrets-v1");
    shell(&folder, "chmod 600 secret.key");
    assert_eq!(SecretStore::new(folder).key(None).get("api").unwrap().expose(), b"dummy");
}
