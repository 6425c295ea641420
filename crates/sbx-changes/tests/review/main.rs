//! Real commands in a real overlay, and real git.
#![cfg(target_os = "linux")]

mod conflicts;
mod diff;
mod formats;
mod guards;
mod interrupted;
mod random;
mod world;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

/// Root passes every permission check, so it hides the faults that users meet.
#[test]
fn everything_holds_for_an_ordinary_user() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let scratch = tempfile::tempdir().unwrap();
    fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let copy = scratch.path().join("tests");
    assert!(
        Command::new("cp").arg(env::current_exe().unwrap()).arg(&copy).status().unwrap().success()
    );
    let mut tests = Command::new("setpriv");
    tests.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).arg(copy);
    let output = tests.current_dir(&scratch).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}
