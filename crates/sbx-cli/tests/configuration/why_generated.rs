//! `sbx why` against what commands can really do, on generated policies.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use sbx_testkit::{Run, Scene, Who, has_programs, scene};

const POLICIES: usize = 20;
const RULES: &[&str] = &["--read", "--write", "--hide", "--protect"];
const RULED: &[&str] =
    &["a", "a/f", "a/b", "a/b/f", "f", "@/outside", "@/outside/c", "@/outside/c/f", "@/home/d"];
const EXTRAS: &[&str] = &[
    "",
    "--read-only",
    "--workdir /workspace",
    "--bind @/outside/c:/data",
    "--bind @/outside:/data:rw",
    "--cache @/home/d",
    "--hide-glob f",
];
const ASKED: &[&str] = &[
    "f",
    "a/f",
    "a/b/f",
    "a/new",
    "to-b/f",
    "to-b/../f",
    "to-outside/f",
    "dangling",
    "sbx.toml",
    "@/outside/f",
    "@/outside/c/f",
    "@/outside/c/new",
    "@/outside/to-project",
    "@/home/d/f",
    "@/home/project/a/f",
    "/data/f",
    "/workspace/a/b/f",
    "/tmp/sbx-why-new",
    "/etc/passwd",
    "/dev/null",
];

fn furnish(scene: &Scene) {
    scene
        .host(
            "mkdir -p a/b ~/d ../../outside/c
        touch f a/f a/b/f sbx.toml ~/d/f ../../outside/{f,c/f}
        ln -s a/b to-b; ln -s a/b/absent dangling; ln -s $(realpath ../../outside/c) to-outside
        ln -s $PWD/a/f ../../outside/to-project",
        )
        .ok();
}

fn agrees(engine: &str, who: Who, seed_offset: usize) {
    let rules = vec((select(RULES), select(RULED)), 0..5);
    let asked = vec((any::<bool>(), select(ASKED)), 6);
    let cases = (rules, select(EXTRAS), asked);
    let mut runner = TestRunner::deterministic();
    let cases = std::iter::repeat_with(|| cases.new_tree(&mut runner).unwrap().current());
    let scene = scene!(who);
    furnish(&scene);
    let placed = |text: &str| text.replace("@/", &scene.text(""));
    let mut seen = [0, 0];

    for (rules, extra, asked) in cases.skip(seed_offset * POLICIES).take(POLICIES) {
        let rules: String = rules.iter().map(|(flag, path)| format!("{flag} {path} ")).collect();
        let waiver = if engine == "landlock" { "--waive protected_paths" } else { "" };
        let flags = placed(&format!("--engine {engine} {waiver} {rules} {extra}"));
        let sbx = |args: &[&str]| scene.sbx(args).args(flags.split_whitespace()).run();
        for (writes, path) in asked {
            // What is not there cannot be read, whatever the policy says.
            let writes = writes || path.ends_with("new") || path == "dangling";
            // Only a new file of the sandbox's own is written outside the scene.
            let writes = writes && path != "/etc/passwd";
            let path = placed(path);
            let answer = sbx(&["why", "--json", if writes { "write" } else { "read" }, &path]);
            if answer.code == 125 {
                sbx(&["run", "-c", ":"]).exits(125);
                break;
            }
            let used = answer.json()["inside"].as_str().map_or(path, str::to_owned);
            let script = format!(": {} {used}", if writes { ">>" } else { "<" });
            let ran = sbx(&["run", "-c", &script]);
            assert_eq!(answer.code, ran.code, "{flags}\n{}\n{ran:#?}", answer.stdout);
            seen[ran.code as usize] += 1;
            for made in ["home/project/a/new", "home/project/a/b/absent", "outside/c/new"] {
                let _ = std::fs::remove_file(scene.path(made));
            }
        }
    }
    assert!(seen.iter().all(|count| *count > 15), "too few of one answer: {seen:?}");
}

#[test]
fn on_native() {
    Who::all().iter().zip(0..).for_each(|(&who, offset)| agrees("native", who, offset));
}

#[test]
fn on_bwrap() {
    if has_programs(&["bwrap"]) {
        agrees("bwrap", Who::User, 2);
    }
}

#[test]
fn on_landlock() {
    if scene!(Who::User).sbx(&["run", "--engine", "landlock", "true"]).run().code != 0 {
        return sbx_testkit::skip("Landlock");
    }
    agrees("landlock", Who::User, 3);
}
