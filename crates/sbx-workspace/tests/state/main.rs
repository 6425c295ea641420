//! Workspaces and secrets in scratch folders.
#![cfg(target_os = "linux")]

mod images;
mod removal;
mod secrets;
mod support;
mod workspaces;

/// Root ignores modes, which hides faults.
#[test]
fn everything_holds_for_an_ordinary_user() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    use std::process::Command;

    let home = support::Home::new();
    if home.path("").metadata().unwrap().uid() != 0 {
        return; // The other tests of this run are that check.
    }
    std::fs::set_permissions(home.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    // Copied by another process: a file that this one has open for writing cannot be executed.
    let program = std::env::current_exe().unwrap();
    support::succeed(Command::new("cp").arg(program).arg(home.path("tests")));
    let mut suite = Command::new(home.path("tests"));
    // The fixtures may be out of that user's reach.
    suite.args(["--skip", "fixture", "--skip", "ordinary_user"]);
    suite.uid(65534).gid(65534).current_dir(home.path("")).env("TMPDIR", home.path(""));
    support::succeed(&mut suite);
}
