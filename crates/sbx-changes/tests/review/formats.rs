//! Stored files of version 1 still open, and newer ones are refused.

use std::fs;

use sbx_changes::Apply;

use crate::world::world;

const BASELINE: &str = include_str!("../../../../fixtures/formats/changes-baseline-v1.json");
const JOURNAL: &str = include_str!("../../../../fixtures/formats/changes-journal-v1.json");

#[test]
fn version_1_opens_and_a_newer_one_is_refused() {
    let world = world!("echo 1 >f; echo 1 >g; echo 1 >.sbx-apply-0123456789abcdef");
    let run = world.pending.begin().unwrap();
    let entry = run.layer().parent().unwrap().to_owned();
    world.inside(&run, "echo 2 >f; echo 2 >g; echo 2 >'é%'");
    run.finish().unwrap();

    fs::write(entry.join("baseline.json"), BASELINE).unwrap();
    assert_eq!(world.listed(), ["modified f", "modified g (conflict)", "added é%"]);
    fs::write(entry.join("journal.json"), JOURNAL).unwrap();
    assert_eq!(world.pending.apply(&Apply::paths(["f"])).unwrap().landed.len(), 2);
    assert_eq!(world.host("ls -A; cat f g"), "f\ng\né%\n2\n1\n");

    fs::write(entry.join("baseline.json"), r#"{"version": 2}"#).unwrap();
    assert!(world.pending.review().unwrap_err().message().contains("format version 2"));
    fs::write(entry.join("baseline.json"), "{").unwrap();
    assert!(world.pending.review().unwrap_err().message().contains("damaged"));
    world.pending.discard().unwrap();
    assert!(world.listed().is_empty());
}
