//! Creating, reading, changing and locking workspaces.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use sbx_rootfs::ImageStore;
use sbx_workspace::{NewWorkspace, WorkspaceStore};

use crate::support::{Home, assert_fails, child, eight_at_once, is_child, mode, read};

#[test]
fn a_workspace_has_private_sibling_folders_and_its_policy_as_written() {
    let home = Home::new();
    let store = home.workspaces();
    assert!(store.list().unwrap().is_empty());
    let policy = "# why\r\nnet = 'host'\r\n[env]\r\nA = \"\"\"x\"\"\"\r\n";
    let workspace = store.create(NewWorkspace::named("b").policy(policy)).unwrap();
    store.create(NewWorkspace::named("a")).unwrap();

    assert_eq!(store.list().unwrap(), ["a", "b"]);
    assert_eq!(store.get("b").unwrap().policy(), policy);
    for folder in [workspace.files(), workspace.tmp(), workspace.layers()] {
        assert!(folder.is_dir() && folder.parent() == Some(&home.path("workspaces/b")));
    }
    let modes =
        ["", "b", "b/workspace.toml", "b/tmp"].map(|n| mode(home.path("workspaces").join(n)));
    assert_eq!(modes, [0o700, 0o700, 0o600, 0o1777]);
}

#[test]
fn bad_names_paths_and_policies_create_nothing() {
    let home = Home::new();
    let store = home.workspaces();
    let first = store.create(NewWorkspace::named("first")).unwrap();
    for name in ["", ".", "..", "../first", "a/b", ".hidden", "-f", "a b", "é", &"a".repeat(65)] {
        assert_fails(store.create(NewWorkspace::named(name)), "not valid");
        assert_fails(store.remove(name), "not valid");
    }
    let new = || NewWorkspace::named("new");
    assert_fails(store.create(new().policy("net =")), "not a TOML table");
    assert_fails(store.create(new().path(home.path("absent"))), "not a folder");
    assert_fails(store.create(new().path(first.files())), "overlaps");
    assert_fails(store.create(new().path(home.path(""))), "overlaps");
    assert_fails(store.open("new"), "there is no workspace");
    assert_fails(store.reset("new"), "there is no workspace");
    assert_eq!(home.count("workspaces"), 1);
}

#[test]
fn a_supplied_folder_may_have_any_name_and_is_never_deleted() {
    let home = Home::new();
    let store = home.workspaces();
    let folder = home.path("").canonicalize().unwrap().join(OsStr::from_bytes(b"my \"\n\xff"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("work"), "kept").unwrap();
    let workspace = store.create(NewWorkspace::named("w").path(&folder)).unwrap();
    assert_eq!((workspace.files(), workspace.owns_files()), (folder.clone(), false));
    store.reset("w").unwrap();
    store.remove("w").unwrap();
    assert_eq!((read(folder.join("work")), home.count("workspaces")), ("kept".into(), 0));
}

#[test]
fn one_of_eight_creators_wins_and_no_policy_change_is_lost() {
    let home = Home::new();
    let store = home.workspaces();
    let created = eight_at_once(|_| store.create(NewWorkspace::named("w")));
    let losers: Vec<_> = created.into_iter().filter(Result::is_err).collect();
    assert_eq!((losers.len(), home.count("workspaces")), (7, 1));
    losers.into_iter().for_each(|loser| assert_fails(loser, "already exists"));

    let _run = store.open("w").unwrap();
    eight_at_once(|n| store.update_policy("w", |old| Ok(format!("{old}key{n} = 1\n"))).unwrap());
    assert_fails(store.update_policy("w", |_| Ok("[".into())), "not a TOML table");
    assert_eq!(store.get("w").unwrap().policy().lines().count(), 8);
}

#[test]
fn runs_share_a_workspace_and_block_reset_and_removal_until_they_die() {
    if is_child() {
        let _run = WorkspaceStore::new("workspaces", ImageStore::new("images")).open("w").unwrap();
        println!("opened");
        return drop(std::io::stdin().lines().next());
    }
    let home = Home::new();
    let store = home.workspaces();
    store.create(NewWorkspace::named("w")).unwrap();
    let mut other = child(&[]);
    other.current_dir(home.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut other = other.spawn().unwrap();
    let mut lines = BufReader::new(other.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("opened")));

    drop(store.open("w").unwrap());
    assert_fails(store.reset("w"), "in use");
    assert_fails(store.remove("w"), "in use");
    other.kill().unwrap();
    other.wait().unwrap();
    store.remove("w").unwrap();
}

#[test]
fn a_newer_record_is_refused_and_a_damaged_one_can_be_removed() {
    let home = Home::new();
    let store = home.workspaces();
    store.create(NewWorkspace::named("w")).unwrap();
    let record = home.path("workspaces/w/workspace.toml");
    fs::write(&record, format!("\u{feff}{}", read(&record).replace('\n', "\r\n"))).unwrap();
    store.get("w").unwrap();
    fs::write(&record, "version = 2").unwrap();
    assert_fails(store.open("w"), "format version 2");
    assert_fails(store.remove("w"), "format version 2");
    fs::write(&record, "").unwrap();
    assert_fails(store.open("w"), "damaged");
    store.remove("w").unwrap();
}

#[test]
fn the_version_1_fixture_opens() {
    let home = Home::new();
    let images = ImageStore::new(home.copy_fixture("image-v1"));
    let store = WorkspaceStore::new(home.copy_fixture("workspace-v1"), images.clone());
    images.remove("alpine").unwrap();
    let run = store.open("agent").unwrap();
    assert_eq!(run.workspace().policy(), "net = \"host\"\n");
    assert_eq!(read(run.workspace().files().join("notes.txt")), "kept\n");
    assert_eq!(run.image().unwrap().alpine_version(), Some("3.24.2"));
    assert_eq!(store.get("supplied").unwrap().files().to_str(), Some("/srv/project"));
    drop(run);
    let same = |it: &sbx_workspace::Workspace| Ok(it.policy().to_owned());
    store.snapshot("agent", "first", &same).unwrap();
    let fork = store.fork("agent", Some("first"), "fork", &same).unwrap();
    assert_eq!(read(fork.files().join("notes.txt")), "kept\n");
    assert_eq!(fork.generation(), store.restore("agent", "first").unwrap().generation());
}
