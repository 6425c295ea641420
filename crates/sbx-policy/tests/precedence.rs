//! Rule precedence against a plain model, and the cost of planning.
#![cfg(unix)]

use std::cell::Cell;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use sbx_policy::{
    Access, Engine, Entry, Features, Host, HostFs, MemoryFs, MountKind, Plan, Policy,
    PolicyBuilder, User, Workdir,
};

const PROJECT: &str = "/home/dev/app";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    Read,
    Write,
    Protect,
    Hide,
}

/// Two small trees of folders, one in the project and one outside.
fn folders() -> Vec<PathBuf> {
    let below = ["a", "a/a", "a/b", "a/a/a", "a/a/b", "b"];
    [PROJECT, "/srv"].iter().flat_map(|top| below.map(|name| Path::new(top).join(name))).collect()
}

fn plan_on(fs: &dyn HostFs, policy: PolicyBuilder) -> Plan {
    let host = Host::new(fs, User::new(1000, 1000, "dev", "/home/dev"), PROJECT);
    policy.build().unwrap().plan(&host, Engine::Native, &Features::default()).unwrap()
}

fn plan(rules: &[(Rule, PathBuf)], workdir: &Workdir) -> Plan {
    let fs = folders().into_iter().fold(MemoryFs::default(), |fs, path| fs.with(path, Entry::Dir));
    let policy = rules.iter().fold(
        Policy::builder(PROJECT).workdir(workdir.clone()),
        |policy, (rule, path)| match rule {
            Rule::Read => policy.read(path),
            Rule::Write => policy.write(path),
            Rule::Protect => policy.protect(path),
            Rule::Hide => policy.hide(path),
        },
    );
    plan_on(&fs, policy)
}

/// Walks down to `path`: a grant sets the access, and a restriction at the same place narrows it.
fn model(rules: &[(Rule, PathBuf)], path: &Path) -> Access {
    let places: Vec<_> = path.ancestors().collect();
    places.into_iter().rev().fold(Access::None, |inherited, place| {
        let has = |wanted| rules.iter().any(|(rule, path)| *rule == wanted && path == place);
        let granted = match () {
            () if has(Rule::Write) || place == Path::new(PROJECT) => Access::Write,
            () if has(Rule::Read) => Access::Read,
            () => inherited,
        };
        match () {
            () if has(Rule::Hide) => Access::None,
            () if has(Rule::Protect) => granted.min(Access::Read),
            () => granted,
        }
    })
}

fn rules() -> impl Strategy<Value = Vec<(Rule, PathBuf)>> {
    vec((select(&[Rule::Read, Rule::Write, Rule::Protect, Rule::Hide]), select(folders())), 0..9)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_most_specific_rule_wins_in_any_order(rules in rules(), workdir in select(vec![Workdir::Host, Workdir::At("/workspace".into())])) {
        let planned = plan(&rules, &workdir);
        let by_path = planned.path_rules();
        for path in folders() {
            let expected = model(&rules, &path);
            prop_assert_eq!(planned.rule_for(&path).map_or(Access::None, |rule| rule.access), expected, "{:?}", path);
            prop_assert_eq!(by_path.iter().rfind(|rule| path.starts_with(&rule.path)).map_or(Access::None, |rule| rule.access), expected);
        }
        let reversed: Vec<_> = rules.iter().rev().cloned().collect();
        prop_assert_eq!(plan(&reversed, &workdir).mounts().to_vec(), planned.mounts());
    }

    #[test]
    fn no_folder_above_a_guard_can_be_renamed(rules in rules()) {
        let planned = plan(&rules, &Workdir::Host);
        for guard in planned.mounts().iter().filter(|mount| mount.guard) {
            let parent = guard.guest.parent().unwrap();
            let is_renamable = model(&rules, parent.parent().unwrap()) == Access::Write && model(&rules, parent) == Access::Write;
            prop_assert!(!is_renamable || planned.mounts().iter().any(|mount| mount.guest == parent), "{:?}", guard);
        }
    }
}

/// A project of 200,000 files that counts how often it is asked.
#[derive(Default)]
struct HugeFs {
    lookups: Cell<usize>,
    listings: Cell<usize>,
}

impl HostFs for HugeFs {
    fn entry(&self, path: &Path) -> io::Result<Entry> {
        self.lookups.set(self.lookups.get() + 1);
        match path.strip_prefix(PROJECT).map(|below| below.to_string_lossy()) {
            Ok(below) if below.starts_with("dir") => {
                Ok(if below.contains('/') { Entry::File } else { Entry::Dir })
            }
            _ if Path::new(PROJECT).starts_with(path) => Ok(Entry::Dir),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>> {
        let (stem, count) = match dir.strip_prefix(PROJECT).map(|below| below.components().count())
        {
            Ok(0) => ("dir", 200),
            Ok(_) => ("file", 1000),
            Err(_) => return Ok(Vec::new()),
        };
        self.listings.set(self.listings.get() + 1);
        Ok((0..count).map(|number| (format!("{stem}{number}").into(), stem == "dir")).collect())
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

fn cost(policy: PolicyBuilder) -> (usize, usize, usize) {
    let fs = HugeFs::default();
    let hidden = plan_on(&fs, policy)
        .mounts()
        .iter()
        .filter(|mount| matches!(mount.kind, MountKind::Hidden { .. }))
        .count();
    (fs.lookups.get(), fs.listings.get(), hidden)
}

#[test]
fn planning_is_linear_in_rules_and_walks_only_for_globs() {
    let (base, listings, _) = cost(Policy::builder(PROJECT));
    assert!(base < 100 && listings == 0, "{base} lookups, {listings} listings");

    let many = (0..1000)
        .fold(Policy::builder(PROJECT), |policy, number| policy.hide(format!("dir7/file{number}")));
    assert_eq!(cost(many), (base + 1001, 0, 1000));

    let globs = ["file3", "**/file4", "dir1/file1?"]
        .into_iter()
        .fold(Policy::builder(PROJECT), PolicyBuilder::hide_glob);
    let (_, listings, hidden) = cost(globs);
    assert_eq!((listings, hidden), (201, 410));
    assert_eq!(cost(Policy::builder(PROJECT).hide_glob("dir1/*9")).1, 1);
}

#[test]
fn man_finds_its_configuration_under_either_name() {
    let names = ["/etc/manpath.config", "/etc/man_db.conf", "/etc/groff", "/etc/shadow"];
    let fs = MemoryFs::default().with(PROJECT, Entry::Dir);
    let fs = names.iter().fold(fs, |fs, name| fs.with(name, Entry::File));
    let plan = plan_on(&fs, Policy::builder(PROJECT));
    let access = names.map(|name| plan.rule_for(Path::new(name)).map(|rule| rule.access));
    assert_eq!(access, [Some(Access::Read), Some(Access::Read), Some(Access::Read), None]);
}

#[test]
fn each_installed_java_finds_its_configuration() {
    let jvms = ["java-17-openjdk-amd64", "java-21-openjdk", "shadow-1"];
    let names = ["/etc/java-17-openjdk", "/etc/java-21-openjdk", "/etc/shadow"];
    let fs = MemoryFs::default().with(PROJECT, Entry::Dir);
    let fs = jvms.iter().fold(fs, |fs, name| fs.with(format!("/usr/lib/jvm/{name}"), Entry::Dir));
    let fs = names.iter().fold(fs, |fs, name| fs.with(name, Entry::Dir));
    let plan = plan_on(&fs, Policy::builder(PROJECT));
    let access = names.map(|name| plan.rule_for(Path::new(name)).map(|rule| rule.access));
    assert_eq!(access, [Some(Access::Read), Some(Access::Read), None]);
}
