//! Random file operations land exactly as they would have if run directly.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use sbx_changes::{Apply, Output};

use crate::world::{SNAPSHOT, World, can_run};

/// A start in which most paths exist, so that most operations meet something.
const POPULATED: &str =
    "mkdir -p a/a/a a/b b/a b/c/b; seq 20 | tee c a/c a/a/b a/a/a/f a/b/a b/b b/a/c b/c/b/f";

fn path() -> impl Strategy<Value = String> {
    let odd =
        prop::sample::select(vec!["'s p'", "'n\nl'", r#""$(printf '\377\033')""#, r#"'-"%\'"#]);
    let name = prop_oneof![4 => Just("a"), 4 => Just("b"), 2 => Just("c"), 2 => odd];
    prop::collection::vec(name, 1..=3).prop_map(|names| format!("./{}", names.join("/")))
}

fn operation(text_only: bool) -> impl Strategy<Value = String> {
    let modes = if text_only { vec!["755", "+x"] } else { vec!["000", "444", "555", "600", "755"] };
    let text = prop::collection::vec(
        prop::sample::select(vec!["x\\n", "y\\n", "z\\r\\n", "\\n", "w"]),
        0..24,
    );
    let kinds = if text_only { 0..14 } else { 0..17 };
    (kinds, path(), path(), text, prop::sample::select(modes)).prop_map(|(kind, a, b, text, mode)| {
        let (text, parent) = (text.concat(), a.rsplit_once('/').unwrap().0);
        match kind {
            0..=2 => format!("mkdir -p {parent}; printf '{text}' >{a}"),
            3 => format!("printf '{text}' >>{a}"),
            4 => format!("mkdir -p {a}"),
            5 => format!("rm -rf {a}"),
            6 => format!("rm -rf {a}; mkdir {a}; printf '{text}' >{a}/{b}"),
            7 => format!("rm -rf {a}; printf '{text}' >{a}"),
            8 => format!("rm -rf {a}; ln -sT {b} {a}"),
            // Between folders, a rename in an overlay is a copy, which fails in other ways.
            9 => format!("test ! -e {b} && test ! -L {b} && cp -aT {a} ./moved && rm -rf {a} && mv -T ./moved {b}; rm -rf ./moved"),
            10 => format!("test -f {a} && mv -T {a} {b}"),
            11 => format!("chmod {mode} {a}"),
            12 => format!("touch {a}"),
            13 => "find . -type f -exec sed -i '2d;9s/x/q/;15d' {} +".to_owned(),
            14 => format!("test -f {a} && truncate -s 70000 {a}"),
            15 => format!("mkfifo {parent}/pipe"),
            _ => format!("find . -mindepth 1 -name b -type d -exec chmod {mode} {{}} +"),
        }
    })
}

fn script(text_only: bool, most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(operation(text_only), 1..most)
        .prop_map(|steps| format!("set +e\n{}\ntrue", steps.join("\n")))
}

/// `PROPTEST_CASES` asks for a longer search.
fn runner(cases: u32) -> TestRunner {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |text| text.parse().unwrap());
    let rng_seed = RngSeed::Fixed(7);
    TestRunner::new(Config {
        cases,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 60,
        ..Config::default()
    })
}

#[test]
fn apply_leaves_what_a_direct_run_would() {
    if !can_run() {
        return;
    }
    let run = (script(false, 16), prop::option::of(any::<prop::sample::Index>()));
    let cases = (script(false, 8), prop::collection::vec(run, 1..4));
    let outcome = runner(16).run(&cases, |(start, runs)| {
        let start = format!("{POPULATED}\n{start}");
        let (held, direct) = (World::new(&start), World::new(&start));
        for (script, apply_one) in runs {
            let before = held.snapshot();
            let review = held.cow(&script);
            direct.host(&script);
            prop_assert_eq!(held.snapshot(), before);
            if let Some(index) = apply_one.filter(|_| !review.changes().is_empty()) {
                let path = index.get(review.changes()).path();
                held.pending.apply(&Apply::paths([path]))?;
                let left = held.pending.review()?;
                prop_assert!(left.changes().iter().all(|change| !change.path().starts_with(path)));
                prop_assert_eq!(held.inside(&held.pending.begin()?, SNAPSHOT), direct.snapshot());
            }
        }
        held.pending.apply(&Apply::all())?;
        prop_assert_eq!(held.snapshot(), direct.snapshot());
        prop_assert!(held.listed().is_empty());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn git_applies_the_diff_to_the_same_effect() {
    if !can_run() {
        return;
    }
    // Git keeps no empty folders, and replaces no folder that still holds one.
    const PRUNE: &str = "find . -mindepth 1 -type d -empty -delete";
    let outcome = runner(16).run(&(script(true, 8), script(true, 12)), |(start, script)| {
        let start = format!("{POPULATED}\n{start}\n{PRUNE}");
        let (held, patched) = (World::new(&start), World::new(&start));
        held.cow(&format!("{script}\n{PRUNE}"));
        std::fs::write(patched.at("patch"), held.diff(Output::Exact))?;
        patched.host("git apply --allow-empty ../patch || { cat ../patch >&2; false; }");
        held.pending.apply(&Apply::all())?;
        prop_assert_eq!(patched.snapshot(), held.snapshot());
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn git_applies_many_hunks_among_repeated_lines() {
    if !can_run() {
        return;
    }
    // Each line with its fate: 0 removes it, 1 doubles it, 2 replaces it.
    let files = prop::collection::vec(prop::collection::vec((0..3, 0..30), 0..120), 40);
    let outcome = runner(2).run(&files, |files| {
        let world = World::new("mkdir ../edited");
        for (name, lines) in files.iter().enumerate() {
            let before: String = lines.iter().map(|(line, _)| format!("{line}\n")).collect();
            let after = lines.iter().map(|&(line, fate)| match fate {
                0 => String::new(),
                1 => format!("{line}\n{line}\n"),
                2 => format!("{}\n", line + 1),
                _ => format!("{line}\n"),
            });
            std::fs::write(world.at(&format!("project/{name}")), before)?;
            std::fs::write(world.at(&format!("edited/{name}")), after.collect::<String>())?;
        }
        world.cow("cp ../edited/* .");
        std::fs::write(world.at("patch"), world.diff(Output::Exact))?;
        let said = world.host("git apply -v --allow-empty ../patch 2>&1; diff -r . ../edited");
        prop_assert!(!said.contains("offset"), "{said}");
        Ok(())
    });
    outcome.unwrap();
}
