//! Random file operations, held and applied, leave what a direct run leaves.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sbx_testkit::Who;

use crate::rig::Rig;

const START: &str =
    "mkdir -p a/a/a a/b b/a; seq 9 | tee c a/c a/a/b a/a/a/c b/b >b/a/c; ln -s c a/b/a";
const SNAPSHOT: &str = r"find . -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort | cat -v";

fn path() -> impl Strategy<Value = String> {
    let names = vec!["a", "a", "a", "b", "b", "c", "'s p\nq'", r"$'-\377\033'"];
    prop::collection::vec(prop::sample::select(names), 1..=3)
        .prop_map(|names| format!("./{}", names.join("/")))
}

fn script() -> impl Strategy<Value = String> {
    let operation = (0..10, path(), path(), 0..99).prop_map(|(kind, a, b, number)| match kind {
        0 => format!("mkdir -p {a}; echo {number} >{a}/{b}"),
        1 => format!("test -L {a} || echo {number} >>{a}"),
        2 => format!("rm -rf {a}"),
        3 => format!("rm -rf {a}; mkdir {a}; echo {number} >{a}/c"),
        4 => format!("rm -rf {a}; echo {number} >{a}"),
        5 => format!("rm -rf {a}; ln -sT {b} {a}"),
        6 => format!("test -f {a} && mv -T {a} {b}"),
        7 => format!("chmod 7{}0 {a}", number % 8),
        8 => format!("test -f {a} && truncate -s {number}000 {a}"),
        _ => format!("touch {a}"),
    });
    prop::collection::vec(operation, 1..14)
        .prop_map(|steps| format!("set +e\n{}\ntrue", steps.join("\n")))
}

#[test]
fn apply_leaves_what_a_direct_run_would() {
    let config = Config {
        cases: 12,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Config::default()
    };
    let users = prop::sample::select(Who::all());
    let cases = (users, prop::collection::vec(script(), 1..4));
    let outcome = TestRunner::new(config).run(&cases, |(who, scripts)| {
        let [held, direct] = [(); 2].map(|()| Rig::on(who, "native", None));
        let before = [&held, &direct].map(|rig| rig.host(&format!("{START}; {SNAPSHOT}")).ok());
        for script in &scripts {
            held.cow(script).ok();
            direct.host(script).ok();
        }
        prop_assert_eq!(&held.host(SNAPSHOT).ok(), &before[0]);
        held.call(&["apply"]).ok();
        prop_assert_eq!(held.host(SNAPSHOT).ok(), direct.host(SNAPSHOT).ok());
        Ok(())
    });
    outcome.unwrap();
}
