//! Stored files of every version still open, and newer ones are refused.

use std::fs;
use std::os::unix::fs::symlink;

use sbx_changes::Apply;
use sha2::{Digest, Sha256};

use crate::world::world;

const BASELINE: &str = include_str!("../../../../fixtures/formats/changes-baseline-v1.json");
const LATEST: &str = include_str!("../../../../fixtures/formats/changes-baseline-v2.json");
const SORTED: &str = include_str!("../../../../fixtures/formats/changes-baseline-v2.sorted");
const JOURNAL: &str = include_str!("../../../../fixtures/formats/changes-journal-v1.json");
const SINCE: &str = include_str!("../../../../fixtures/formats/changes-since-v1");

#[test]
fn version_1_opens_and_a_newer_one_is_refused() {
    let world = world!("echo 1 >f; echo 1 >g; echo 1 >.sbx-apply-0123456789abcdef");
    let run = world.pending.begin().unwrap();
    let entry = world.pending.layer().parent().unwrap().to_owned();
    world.inside(&run, "echo 2 >f; echo 2 >g; echo 2 >'é%'");
    run.finish().unwrap();

    fs::write(entry.join("baseline.json"), BASELINE).unwrap();
    assert_eq!(world.listed(), ["modified f", "modified g (conflict)", "added é%"]);
    fs::write(entry.join("journal.json"), JOURNAL).unwrap();
    assert_eq!(world.pending.apply(&Apply::paths(["f"])).unwrap().landed.len(), 2);
    assert_eq!(world.host("ls -A; cat f g"), "f\ng\né%\n2\n1\n");

    fs::write(entry.join("baseline.json"), r#"{"version": 3}"#).unwrap();
    assert!(world.pending.review().unwrap_err().message().contains("format version 3"));
    world.pending.discard().unwrap();
    assert!(world.listed().is_empty());
}

#[test]
fn a_baseline_in_two_files_opens() {
    let world = world!("true");
    world.cow("touch a b c 'é%'");
    let file = |name| world.pending.layer().with_file_name(name);
    fs::write(file("baseline.json"), LATEST).unwrap();
    fs::write(file("baseline.sorted"), SORTED).unwrap();
    assert_eq!(world.listed(), ["added a", "added b (conflict)", "added c (conflict)", "added é%"]);
}

#[test]
fn what_a_killed_run_of_version_1_left_is_found() {
    let world = world!("true");
    let project = world.at("project").canonicalize().unwrap();
    let hash = format!("{:x}", Sha256::digest(project.as_os_str().as_encoded_bytes()));
    let entry = world.at("store").join(&hash[..32]);
    world.host(&format!("mkdir -p {0}/layer/upper; touch {0}/layer/upper/new", entry.display()));

    symlink(SINCE.trim(), entry.join("since")).unwrap();
    assert_eq!(world.listed(), ["added new"]);
    symlink(SINCE.trim().replacen('1', "2", 1), entry.join("since")).unwrap();
    assert!(world.pending.review().unwrap_err().message().contains("format version 2"));
}
