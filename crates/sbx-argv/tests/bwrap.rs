//! Any path arrives as one argument, and is shown on one line.
#![cfg(unix)]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sbx_argv::{Arg, bwrap, quote};
use sbx_policy::{Engine, Entry, Features, Host, MemoryFs, Policy, User};

fn name() -> impl Strategy<Value = OsString> {
    let byte = prop_oneof![1..=255u8, proptest::sample::select(b" '\"\\\n$-*".as_slice())];
    let bytes = vec(byte.prop_filter("a separator", |byte| *byte != b'/'), 1..12);
    bytes
        .prop_filter("a dot name", |bytes| bytes != b"." && bytes != b"..")
        .prop_map(OsString::from_vec)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_grant_is_one_operation_on_one_line(names in btree_set(name(), 0..5), writable: bool) {
        let paths: Vec<PathBuf> = names.iter().map(|name| Path::new("/srv").join(name)).collect();
        let fs = paths.iter().fold(MemoryFs::default().with("/app", Entry::Dir), |fs, path| fs.with(path, Entry::Dir));
        let policy = paths.iter().fold(Policy::builder("/app"), |policy, path| if writable { policy.write(path) } else { policy.read(path) });
        let host = Host::new(&fs, User::new(1000, 1000, "dev", "/home/dev"), "/app");
        let plan = policy.env("TOKEN", "dummy-secret").build().unwrap().plan(&host, Engine::Bwrap, &Features::default()).unwrap();
        let argv = bwrap::render(&plan, &bwrap::Options::default()).unwrap();

        let is_grant = |operation: &&[Arg]| matches!(operation.last(), Some(Arg::Text(path)) if Path::new(path).starts_with("/srv"));
        let flag = if writable { "--bind" } else { "--ro-bind" };
        let expected: Vec<_> = paths.iter().map(|path| vec![Arg::from(flag), path.into(), path.into()]).collect();
        prop_assert_eq!(argv.operations().filter(is_grant).collect::<Vec<_>>(), expected);

        let shown = argv.to_string();
        prop_assert_eq!(shown.lines().count(), argv.operations().count());
        prop_assert!(!shown.contains("dummy-secret") && !shown.contains(|c: char| c.is_control() && c != '\n'));
    }

    #[test]
    fn bash_reads_a_quoted_word_back(word in name()) {
        let echoed = Command::new("bash").args(["-c", &format!("printf %s {}", quote(&word))]).output().unwrap();
        prop_assert_eq!(OsString::from_vec(echoed.stdout), word);
    }
}
