//! Ways forward: dropping single paths, and layers whose records or projects have gone.

use std::path::PathBuf;

use sbx_changes::{Apply, Doubt, Pending};

use crate::world::{SNAPSHOT, World, world};

const START: &str = "mkdir -p d/e d/k; for f in a b d/f d/g d/e/f d/e/g d/k/f; do echo 1 >$f; done";

fn paths(text: &str) -> Vec<PathBuf> {
    text.split(' ').map(PathBuf::from).collect()
}

fn entry(world: &World) -> PathBuf {
    world.pending.layer().parent().unwrap().to_owned()
}

#[test]
fn a_path_that_is_left_out_stays_as_the_project_has_it() {
    for (script, left_out, rest) in [
        ("echo 2 >a; echo 2 >b", "a", "echo 2 >b"),
        ("rm a b; touch n", "a n", "rm b"),
        ("rm -r d a", "d", "rm a"),
        ("rm -r d", "d/e/f d/g", "rm -r d/f d/e/g d/k"),
        ("rm -r d; mkdir -p d/k d/e; echo 2 >d/f; touch d/n", "d/f d/e", "rm d/g d/k/f; touch d/n"),
        ("rm -r d; touch d; rm a", "d d/f", "rm a"),
    ] {
        let direct = world!(&format!("{START}; {rest}")).snapshot();
        let [dropping, keeping] = [world!(START), world!(START)];
        dropping.cow(script);
        dropping.pending.discard_paths(&paths(left_out)).unwrap();
        let run = dropping.pending.begin().unwrap();
        assert_eq!(dropping.inside(&run, SNAPSHOT), direct, "{script}");
        run.finish().unwrap();
        dropping.pending.apply(&Apply::all()).unwrap();
        assert_eq!((dropping.snapshot(), dropping.listed()), (direct.clone(), vec![]), "{script}");

        keeping.cow(script);
        keeping.pending.apply(&Apply::all().excluding(paths(left_out))).unwrap();
        assert_eq!(keeping.snapshot(), direct, "{script}");
        keeping.pending.apply(&Apply::all()).unwrap();
        assert_eq!(keeping.snapshot(), world!(&format!("{START}; {script}")).snapshot());
    }
}

#[test]
fn a_file_cannot_come_back_below_another() {
    let world = world!(START);
    let before = world.cow("rm -r d; touch d").changes().len();
    let error = world.pending.discard_paths(&paths("d/f")).unwrap_err();
    assert!(error.message().contains("discard that"), "{error}");
    assert_eq!(world.listed().len(), before);
}

#[test]
fn changes_outlast_their_records_and_no_edit_is_overwritten() {
    for (file, text) in [
        ("baseline.json", ""),
        ("baseline.json", r#"{"version":1,"da"#),
        ("journal.json", ""),
        ("project.json", ""),
    ] {
        let world = world!(START);
        world.cow("echo 2 >a; echo 2 >b");
        std::fs::write(entry(&world).join(file), text).unwrap();
        world.host("echo mine >a");
        let review = world.cow("true");
        assert_eq!(review.doubt(), (file == "baseline.json").then_some(Doubt::Damaged));
        world.pending.apply(&Apply::paths(["b"]).force(true)).unwrap();
        world.cow("true");
        assert_eq!(world.listed(), ["modified a (conflict)"]);
        assert_eq!(world.host("cat a b"), "mine\n2\n");
    }
}

#[test]
fn another_folder_at_the_path_gets_the_changes_only_by_force() {
    let world = world!("true");
    let project = world.pending.project().to_owned();
    world.cow("echo 1 >left");
    std::fs::remove_dir(&project).unwrap();
    assert_eq!(Pending::projects(&world.at("store")), [Ok(project.clone())]);
    sbx_testkit::wait_for_clock_tick();
    std::fs::create_dir(&project).unwrap();
    assert!(world.pending.begin().unwrap_err().message().contains("earlier folder"));
    assert!(world.pending.apply(&Apply::all()).unwrap_err().message().contains("earlier folder"));
    world.pending.apply(&Apply::all().force(true)).unwrap();
    assert_eq!(world.cow("rm left").doubt(), None);
    assert_eq!(world.listed(), ["deleted left"]);
}
