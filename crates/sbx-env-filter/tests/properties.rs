//! The filter against a plain model of its rules.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sbx_env_filter::{Decision, EnvFilter};

/// A small alphabet, so that names, patterns and settings often meet.
const NAME: &str = "[ABa_]{1,3}";

fn matches(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|skip| matches(rest, &name[skip..])),
        ([first, rest @ ..], [byte, tail @ ..]) => {
            (*first == b'?' || first == byte) && matches(rest, tail)
        }
        (_, []) => false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn exactly_the_named_and_matching_variables_come_out(
        caller in btree_map(NAME, ".{0,4}", 0..12),
        patterns in vec("[ABa_*?]{1,3}", 0..3),
        set in vec((NAME, ".{0,4}"), 0..4),
    ) {
        let filter = patterns.iter().fold(EnvFilter::default(), |filter, pattern| filter.pass(pattern));
        let filter = set.iter().fold(filter, |filter, (name, value)| filter.set(name, value));

        let passes = |name: &String| patterns.iter().any(|pattern| matches(pattern.as_bytes(), name.as_bytes()));
        let expected: BTreeMap<OsString, OsString> = (caller.clone().into_iter().filter(|(name, _)| passes(name)))
            .chain(set)
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let env = filter.apply(&caller);
        prop_assert_eq!(&env, &expected);
        prop_assert_eq!(&filter.apply(&env), &env);
        for name in caller.keys() {
            prop_assert_eq!(filter.decide(name) != Decision::Dropped, env.contains_key(OsStr::new(name)));
        }
    }
}

#[test]
fn the_defaults_pass_tools_and_drop_credentials() {
    let filter = EnvFilter::with_defaults();
    for name in ["PATH", "LC_ALL", "CARGO_HOME", "JAVA_HOME"] {
        assert_eq!(filter.decide(name), Decision::Default, "{name}");
    }
    for name in
        ["GITHUB_TOKEN", "SSH_AUTH_SOCK", "LD_PRELOAD", "HTTPS_PROXY", "CARGO_REGISTRY_TOKEN"]
    {
        assert_eq!(filter.decide(name), Decision::Dropped, "{name}");
    }
}

#[test]
fn debug_output_holds_no_value() {
    let shown = format!("{:?}", EnvFilter::default().set("TOKEN", "dummy-secret"));
    assert!(shown.contains("TOKEN") && !shown.contains("dummy-secret"), "{shown}");
}
