//! Images built from a loopback mirror, tarballs and folders.
#![cfg(target_os = "linux")]

#[macro_use]
mod support;

mod archives;
mod building;
#[cfg(feature = "oci")]
mod containers;
mod downloads;
mod generations;
mod importing;
mod interruptions;
mod mirror;
mod tarball;

/// Root ignores modes, which hides faults.
#[test]
fn everything_holds_for_an_ordinary_user() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;

    let folder = support::Scratch::on_disk();
    if folder.path().metadata().unwrap().uid() != 0 {
        return; // The other tests of this run are that check.
    }
    std::fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o777)).unwrap();
    let copy = folder.path().join("tests");
    // Copied by another process: a file that this one has open for writing cannot be executed.
    support::succeed(std::process::Command::new("cp").arg(support::this_program()).arg(&copy));
    let mut suite = std::process::Command::new(copy);
    // These two read files that belong to root.
    suite.args(["--skip", "debian", "--skip", "fixture", "--skip", "ordinary_user"]);
    suite.uid(65534).gid(65534).current_dir(folder.path()).env("TMPDIR", folder.path());
    support::succeed(&mut suite);
}
