//! Removing whatever a sandbox may have left.

use rustix::fs::{Mode, OFlags, mkdirat, open, openat};
use sbx_workspace::NewWorkspace;

use crate::support::{
    Home, assert_fails, child, eight_at_once, is_child, mode, read, shell, succeed,
    with_private_mounts,
};

fn home_with_outside_folder() -> Home {
    let home = Home::new();
    home.workspaces().create(NewWorkspace::named("w")).unwrap();
    shell(&home.path(""), "mkdir outside; echo kept > outside/file; chmod 510 outside");
    home
}

#[test]
fn removal_follows_no_link_and_opens_closed_folders() {
    let home = home_with_outside_folder();
    let script = "ln -s ../../../outside files/link; ln -s ../../../outside/file files/file
        rmdir tmp; ln -s ../../outside tmp; mkfifo files/pipe
        for m in 000 100 300 400 500 600; do
            mkdir -p layers/$m/work; touch layers/$m/work/f; chmod $m layers/$m/work layers/$m
        done; chmod 0 files";
    shell(&home.path("workspaces/w"), script);
    home.workspaces().remove("w").unwrap();
    assert_eq!(home.count("workspaces"), 0);
    assert_eq!(
        (read(home.path("outside/file")), mode(home.path("outside"))),
        ("kept\n".into(), 0o510)
    );
}

#[test]
fn a_very_deep_tree_is_removed_with_few_descriptors() {
    if !is_child() {
        let output = succeed(&mut child(&["sh", "-c", "ulimit -n 32; exec \"$@\"", "sh"]));
        return assert!(output.contains("1 passed"));
    }
    let home = Home::new();
    let workspace = home.workspaces().create(NewWorkspace::named("w")).unwrap();
    let mut folder = open(workspace.files(), OFlags::DIRECTORY, Mode::empty()).unwrap();
    for _ in 0..10_000 {
        mkdirat(&folder, "deeper", Mode::RWXU).unwrap();
        folder = openat(&folder, "deeper", OFlags::DIRECTORY, Mode::empty()).unwrap();
    }
    drop(folder);
    home.workspaces().remove("w").unwrap();
    assert_eq!(home.count("workspaces"), 0);
}

#[test]
fn removal_stops_at_a_mounted_folder_and_is_finished_later() {
    with_private_mounts(|| {
        let home = home_with_outside_folder();
        let store = home.workspaces();
        shell(&home.path("workspaces/w/files"), "mkdir m; mount --bind ../../../outside m");
        assert_fails(store.remove("w"), "mounted");
        assert_eq!(read(home.path("outside/file")), "kept\n");

        shell(&home.path("workspaces"), "umount .trash-*/files/m");
        store.create(NewWorkspace::named("w")).unwrap();
        store.remove("w").unwrap();
        assert_eq!(home.count("workspaces"), 0);
    });
}

#[test]
fn eight_workspaces_on_one_image_are_removed_at_once() {
    let home = Home::new();
    let (store, image) = (home.workspaces(), home.build("base", "x"));
    for n in 0..8 {
        let workspace = store.create(NewWorkspace::named(n.to_string()).image(&image)).unwrap();
        shell(&workspace.files(), "mkdir -p $(seq -f %g/a/b/c 60); chmod 0 */a");
    }
    drop(image);
    home.images().remove("base").unwrap();
    eight_at_once(|n| store.remove(&n.to_string()).unwrap());
    assert_eq!((home.count("workspaces"), home.count("images/generations")), (0, 0));
}
