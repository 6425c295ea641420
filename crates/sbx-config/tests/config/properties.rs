use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::{EVERY_KEY, Scratch, everything};

const PIECES: &[&str] = &[
    "", "\n", "\r", "\0", "\t", " ", "[", "]", "{", "}", "\"", "'", "=", ":", ": ", "- ", "&a ",
    "*light", "<<", "~", "..", "/", "é", "\u{feff}", "-1", "1e999", "0", "|", "#", "\\", ",", ".",
    "---\n",
];

/// `text` with a few spans replaced.
fn damaged(text: &'static str) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((any::<Index>(), 0..6usize, select(PIECES)), 1..4).prop_map(|edits| {
        let mut bytes = text.as_bytes().to_vec();
        for (at, length, piece) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), piece.bytes());
        }
        bytes
    })
}

/// A file either loads, and then every part of it can be used, or gets an error that names it.
fn check(name: &str, bytes: &[u8]) {
    match Scratch::new().load(name, bytes) {
        Ok(config) => assert!(!everything(&config).is_empty()),
        Err(error) => {
            assert!(error.message().contains(name) && !error.hint().is_empty(), "{error}");
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_bytes_panic(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        check("a.toml", &bytes);
        check("a.yaml", &bytes);
    }

    #[test]
    fn no_damaged_toml_panics(bytes in damaged(EVERY_KEY)) {
        check("a.toml", &bytes);
    }

    #[cfg(feature = "yaml")]
    #[test]
    fn no_damaged_yaml_panics(bytes in damaged(crate::visor::PIPELINE)) {
        check("a.yaml", &bytes);
    }

    #[test]
    fn a_stored_value_comes_back_unchanged(value in prop::collection::vec(select(PIECES), 0..8)) {
        let value = value.concat();
        let flag = sbx_config::Setting::Env(sbx_config::Variable::set("A", &value));
        let text = sbx_config::merge_stored("", &[flag], "/".as_ref()).unwrap();
        let config = sbx_config::Sources::new("/project").stored("web", text).load().unwrap();
        let built = config.select(None).unwrap().preview();
        let back = built.map(|policy| policy.env().next().unwrap().1.unwrap().to_owned());
        prop_assert_eq!(back.ok(), (!value.contains('\0')).then(|| value.into()));
    }
}
