//! The generated text allows and denies the same paths as the policy.

use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sbx_policy::{Access, Entry, MemoryFs, Origin, Policy, PolicyBuilder};

use crate::{PROJECT, apply, mac, plan, runtime};

/// One name is a prefix of another, and one would break out of a string.
const NAMES: &[&str] = &["a", "a b", "é\")=\\\n;"];
const BASES: &[&str] = &[PROJECT, PROJECT, "/Users/ada/lib", "/var/data", "/opt/cargo"];

fn path() -> impl Strategy<Value = PathBuf> {
    let names = prop::collection::vec(prop::sample::select(NAMES), 0..4);
    (prop::sample::select(BASES), names)
        .prop_map(|(base, names)| [base].into_iter().chain(names).collect())
}

fn real(path: &Path) -> PathBuf {
    path.strip_prefix("/var").map_or(path.to_owned(), |rest| Path::new("/private/var").join(rest))
}

fn build(rules: &[(u8, PathBuf)], read_only: bool) -> (MemoryFs, PolicyBuilder) {
    let start = Policy::builder(PROJECT).read_only(read_only).origin(Origin::File("f".into()));
    rules.iter().fold((mac(), start), |(fs, policy), (kind, path)| {
        let policy = match kind {
            0 => policy.read(path),
            1 | 2 => policy.write(path),
            3 => policy.cache(path),
            4 => policy.hide(path),
            5 => policy.protect(path),
            _ => policy.protect(path.join("missing/too")),
        };
        (fs.with(real(path), Entry::Dir), policy)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_profile_agrees_with_the_policy(
        rules in prop::collection::vec((0..7_u8, path()), 0..9),
        others in prop::collection::vec(path(), 4),
        read_only in prop::bool::weighted(0.2),
    ) {
        let (fs, policy) = build(&rules, read_only);
        let plan = plan(&fs, policy);
        prop_assume!(plan.is_ok());
        let plan = plan.unwrap();
        let seatbelt = apply(&plan, &runtime());

        let named = rules.iter().map(|(_, path)| path).chain(&others).chain(plan.watched());
        let named = named.map(|path| real(path).join("file"));
        let probes: std::collections::BTreeSet<_> =
            named.flat_map(|path| path.ancestors().map(Path::to_owned).collect::<Vec<_>>()).collect();
        // The loader reads the root.
        for path in probes.iter().filter(|path| path.parent().is_some()) {
            let rule = plan.rule_for(path).map(|rule| rule.access);
            let reads = rule >= Some(Access::Read);
            let is_watched = plan.watched().iter().any(|watched| path.starts_with(watched));
            let writes = rule == Some(Access::Write) && !is_watched;
            for operation in ["file-read-data", "file-read-xattr", "file-map-executable"] {
                prop_assert_eq!(seatbelt.allows(operation, path), reads, "{} {:?}", operation, path);
            }
            for operation in ["file-write-data", "file-write-mode"] {
                prop_assert_eq!(seatbelt.allows(operation, path), writes, "{} {:?}", operation, path);
            }
            for operation in ["file-write-create", "file-write-unlink"] {
                if path.ends_with("file") || !writes {
                    prop_assert_eq!(seatbelt.allows(operation, path), writes, "{} {:?}", operation, path);
                }
                for above in path.ancestors().filter(|_| !writes && (rule.is_some() || is_watched)) {
                    prop_assert!(!seatbelt.allows(operation, above), "{:?} carries {:?}", above, path);
                }
            }
            for above in path.ancestors().filter(|_| reads) {
                prop_assert!(seatbelt.allows("file-read-metadata", above), "{:?}", above);
            }
        }
    }
}
