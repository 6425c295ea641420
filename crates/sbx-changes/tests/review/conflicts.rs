//! The user's own work is never overwritten.

use sbx_changes::Apply;

use crate::world::{World, world};

const START: &str = "mkdir d other; echo 1 >f; echo 1 >d/g; echo 9 >other/g";

/// What the sandbox does, what the user does, and the path at which they collide.
const COLLISIONS: [(&str, &str, &str); 9] = [
    ("echo 2 >f", "echo 3 >f", "f"),
    ("echo 2 >f", "chmod +x f", "f"),
    ("echo 2 >>f", "rm f", "f"),
    ("rm f", "echo 3 >f", "f"),
    ("echo 2 >n", "echo 3 >n", "n"),
    ("rm -r d", "echo 3 >d/n", "d/n"),
    ("rm -r d; mkdir d", "echo 3 >d/g", "d/g"),
    ("echo 2 >d/g", "rm -r d; mv other d", "d/g"),
    ("echo 2 >d/g", "rm -r d; ln -s other d", "d"),
];

fn assert_refused(world: &World, path: &str) {
    let before = world.snapshot();
    let error = world.pending.apply(&Apply::all()).expect_err(path);
    assert!(error.message().contains(&format!("the project's {path}")), "{error}");
    assert_eq!(world.snapshot(), before);
}

#[test]
fn an_edit_after_the_run_conflicts_even_if_another_run_follows() {
    for (sandbox, user, path) in COLLISIONS {
        let world = world!(START);
        world.cow(&format!("{sandbox}; echo 1 >added"));
        world.host(user);
        assert_refused(&world, path);
        world.cow("true");
        assert_refused(&world, path);
    }
}

#[test]
fn an_edit_during_the_run_conflicts_whether_or_not_the_run_is_finished() {
    for (index, (sandbox, user, path)) in COLLISIONS.into_iter().cycle().take(18).enumerate() {
        let world = world!(START);
        let run = world.pending.begin().unwrap();
        world.inside(&run, sandbox);
        world.meanwhile(user);
        if index < 9 {
            run.finish().unwrap();
        } else {
            drop(run);
            world.until_no_run_is_live();
        }
        assert_refused(&world, path);
    }
}

#[test]
fn removing_a_file_that_the_run_has_replaced_by_renaming_conflicts() {
    let world = world!(START);
    let run = world.pending.begin().unwrap();
    let record = world.pending.layer().with_file_name("replaced");
    let recorded = || std::fs::read_to_string(&record).unwrap_or_default();
    for (script, path) in [("sed -i s/1/2/ f", "f"), ("rm d/g; echo 2 >d/g", "d/g")] {
        world.inside(&run, script);
        sbx_testkit::wait_until("it is recorded", || recorded().contains(&format!("{path}\0")));
    }
    world.meanwhile("mv f renamed; rm d/g");
    run.finish().unwrap();
    assert_refused(&world, "d/g, f");
}

#[test]
fn unrelated_and_harmless_edits_are_no_conflict() {
    let world = world!(&format!("{START}; echo 1 >touched; echo 1 >same"));
    let run = world.pending.begin().unwrap();
    world.inside(&run, "echo 2 >f; echo 2 >d/n; touch touched; echo 2 >same");
    world.meanwhile("echo 3 >d/g; echo 3 >mine; echo 2 >same");
    run.finish().unwrap();
    world.host("echo 1 >saved; mv saved f; echo 3 >touched; chmod 700 d");
    assert_eq!(world.listed(), ["added d/n", "modified f"]);
    world.pending.apply(&Apply::all()).unwrap();
    assert_eq!(world.host("cat f d/n d/g touched; stat -c %a d"), "2\n2\n3\n3\n700\n");
}

#[test]
fn an_edit_between_a_killed_run_and_the_next_is_built_upon() {
    let world = world!(START);
    world.inside(&world.pending.begin().unwrap(), "echo 2 >d/g");
    world.until_no_run_is_live();
    world.meanwhile("echo 3 >f");
    world.cow("echo 4 >>f");
    world.pending.apply(&Apply::all()).unwrap();
    assert_eq!(world.host("cat f d/g"), "3\n4\n2\n");
}

#[test]
fn other_paths_land_by_name_and_force_lands_the_rest() {
    let world = world!(START);
    world.cow("echo 2 >f; echo 2 >d/g");
    world.host("echo 3 >f");
    assert!(world.pending.apply(&Apply::paths(["missing"])).is_err());
    assert!(world.pending.apply(&Apply::paths(["../f"])).is_err());
    world.pending.apply(&Apply::paths([world.at("project/other/../d/")])).unwrap();
    world.host("echo 4 >>d/g");
    world.cow("echo 5 >>d/g");
    assert_eq!(world.listed(), ["modified d/g", "modified f (conflict)"]);
    world.pending.apply(&Apply::all().force(true)).unwrap();
    assert_eq!(world.host("cat f d/g"), "2\n2\n4\n5\n");
}

#[test]
fn a_live_run_stops_apply_and_discard_but_not_review() {
    let world = world!(START);
    let (first, second) = (world.pending.begin().unwrap(), world.pending.begin().unwrap());
    world.inside(&first, "rm f");
    first.finish().unwrap();
    assert_eq!(world.listed(), ["deleted f"]);
    assert!(world.pending.apply(&Apply::all()).unwrap_err().message().contains("is live"));
    assert!(world.pending.discard().unwrap_err().message().contains("is live"));
    second.finish().unwrap();
    world.pending.discard().unwrap();
    assert!(world.cow("test -f f").changes().is_empty());
}
