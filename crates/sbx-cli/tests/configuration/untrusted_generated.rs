//! Whatever an untrusted file says, its plan allows nothing that the plan without it denies.

use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, TestRunner};
use sbx_config::Sources;
use sbx_exec::Sandbox;
use sbx_policy::{Access, Engine, Network, Plan};
use sbx_testkit::{Scene, Who, scene};

use crate::{PROJECT_FILE, USER_FILE};

const RULES: &[&str] = &["read", "write", "cache", "hide", "protect"];
const PLACES: &[&str] =
    &["", "a", "a/f", "a/b", "a/b/f", "to-b", ".envrc", ".git", ".git/config", "../out"];
const OPTIONS: &[&str] = &[
    "read_only = true",
    "read_only = false",
    "cow = true",
    "cow = false",
    "strict = true",
    "strict = false",
    "no_toolchains = true",
    "no_toolchains = false",
    "allow_nested = true",
    "net = 'host'",
    "net = 'off'",
    "allow_host = 'a.test'",
    "deny_host = 'a.test'",
    "hide_glob = 'f'",
    "workdir = '/workspace'",
    "bind = '@/a:/data:rw'",
    "pass_env = 'A*'",
    "timeout = '1s'",
    "timeout = '1h'",
    "pids = 9",
    "pids = 99",
];

/// A file with options at the top and in its default sandbox. `@` stands for the project.
fn file() -> impl Strategy<Value = String> {
    let rule =
        (select(RULES), select(PLACES)).prop_map(|(key, path)| format!("{key} = '@/{path}'"));
    let files = select(&OPTIONS[..4]).prop_map(String::from);
    let line = prop_oneof![3 => rule, 2 => files, 2 => select(OPTIONS).prop_map(String::from)];
    let table = vec(line, 0..4).prop_map(|mut lines| {
        lines.sort();
        lines.dedup_by_key(|line| line.split(' ').next().unwrap().to_owned());
        lines.join("\n")
    });
    let sandbox = proptest::option::weighted(0.3, (select(&["x", "y"][..]), table.clone()));
    (table, sandbox).prop_map(|(top, sandbox)| match sandbox {
        Some((name, own)) => format!("default = '{name}'\n{top}\n[sandbox.{name}]\n{own}"),
        None => top,
    })
}

/// `None` if the run would be refused.
fn plan(scene: &Scene, sources: Sources) -> Option<Plan> {
    let sources = sources.user_file(scene.path(USER_FILE)).guarded(|| Some(Vec::new()));
    let policy = sources.load().ok()?.select(None).ok()?.preview().ok()?;
    Sandbox::new(policy).ok()?.plan(Engine::Native).ok()
}

/// The most that a command can do with the host's `path`, at any of its places.
fn access(plan: &Plan, path: &Path) -> Access {
    let places = plan.mounts().iter().filter_map(|mount| {
        let guest = mount.guest.join(path.strip_prefix(mount.kind.host_access()?.0).ok()?);
        Some(plan.mount_at(&guest)?.kind.host_access()?.1)
    });
    places.max().unwrap_or(Access::None)
}

fn assert_no_wider(with: &Plan, without: &Plan, paths: &[std::path::PathBuf]) {
    for path in paths {
        assert!(access(with, path) <= access(without, path), "{path:?}");
    }
    let (with, without) = (with.policy(), without.policy());
    let switches = |policy: &sbx_policy::Policy| {
        [
            policy.network() == Network::Host,
            !policy.egress().allowed().is_empty(),
            policy.egress().denied().is_empty(),
            policy.allows_nested(),
            policy.exposes_toolchains(),
            policy.pass_env().next().is_some(),
        ]
    };
    assert!(switches(with).iter().zip(switches(without)).all(|(with, without)| *with <= without));
    let (with, without) = (with.limits(), without.limits());
    assert!(without.timeout.is_none_or(|most| with.timeout.is_some_and(|it| it <= most)));
    assert!(without.pids.is_none_or(|most| with.pids.is_some_and(|it| it <= most)));
}

#[test]
fn an_untrusted_file_never_widens() {
    let scene = scene!(Who::User);
    let files = ["a/f", "a/b/f", "a/g", "g", ".envrc", ".git/HEAD", ".git/config", "../out/f"];
    let paths =
        files.map(|name| scene.file(scene.project().join(name), "").canonicalize().unwrap());
    std::os::unix::fs::symlink("a/b", scene.project().join("to-b")).unwrap();
    let compared = std::cell::Cell::new(0);
    let mut runner =
        TestRunner::new(Config { cases: 3000, failure_persistence: None, ..Config::default() });
    let checked = runner.run(&(file(), file()), |(user, untrusted)| {
        scene.file(USER_FILE, user.replace('@', &scene.text("home/project")));
        scene.file(PROJECT_FILE, untrusted.replace('@', "."));
        let sources = || Sources::new(scene.project());
        if let Some(without) = plan(&scene, sources())
            && let Some(with) = plan(&scene, sources().project_file())
        {
            compared.set(compared.get() + 1);
            assert_no_wider(&with, &without, &paths);
        }
        Ok(())
    });
    checked.unwrap();
    assert!(compared.get() > 500, "only {} were accepted", compared.get());
}
