//! A workspace's pinned generation, its private root, and reset.

use std::fs;
use std::os::unix::fs::MetadataExt;

use sbx_workspace::{NewWorkspace, WorkspaceStore};

use crate::support::{Home, assert_fails, eight_at_once, mode, read, shell, with_private_mounts};

fn workspace_on_an_image(home: &Home) -> WorkspaceStore {
    let store = home.workspaces();
    store.create(NewWorkspace::named("w").image(&home.build("base", "first"))).unwrap();
    store
}

fn mark(store: &WorkspaceStore) -> String {
    read(store.open("w").unwrap().image().unwrap().root().join("bin/sh"))
}

#[test]
fn a_workspace_keeps_its_generation_until_reset() {
    let home = Home::new();
    let store = workspace_on_an_image(&home);
    home.build("base", "second");
    assert_eq!(mark(&store), "first");
    store.reset("w").unwrap();
    assert_eq!((mark(&store), home.count("images/generations")), ("second".into(), 1));

    home.images().remove("base").unwrap();
    store.reset("w").unwrap();
    assert_eq!(mark(&store), "second");
    store.remove("w").unwrap();
    assert_eq!(home.count("images/generations"), 0);
}

#[test]
fn the_pin_survives_moving_both_stores() {
    let (old, new) = (Home::new(), Home::new());
    workspace_on_an_image(&old);
    for store in ["images", "workspaces"] {
        fs::rename(old.path(store), new.path(store)).unwrap();
    }
    fs::create_dir(old.path("workspaces")).unwrap();
    new.images().remove("base").unwrap();
    assert_eq!(mark(&new.workspaces()), "first");
}

#[test]
fn reset_clears_all_but_the_files_and_the_policy() {
    let home = Home::new();
    let store = workspace_on_an_image(&home);
    store.update_policy("w", |_| Ok("net = 'host'".into())).unwrap();
    store.open("w").unwrap().private_root().unwrap();
    shell(
        &home.path("workspaces/w"),
        "for d in files tmp layers; do echo x > $d/f; done; chmod 0 tmp",
    );

    let workspace = store.reset("w").unwrap();
    assert_eq!(
        ["files", "tmp", "layers"].map(|d| home.count(&format!("workspaces/w/{d}"))),
        [1, 0, 0]
    );
    assert_eq!((workspace.policy(), mode(workspace.tmp())), ("net = 'host'", 0o1777));
    assert!(!store.open("w").unwrap().has_private_root());
}

#[test]
fn another_image_discards_the_layers_but_the_same_one_does_not() {
    let home = Home::new();
    let store = workspace_on_an_image(&home);
    shell(&home.path("workspaces/w"), "touch layers/f tmp/f");
    store.set_image("w", Some(&home.build("base", "second"))).unwrap();
    assert_eq!((mark(&store), home.count("workspaces/w/layers")), ("first".into(), 1));

    let (other, run) = (home.build("other", "third"), store.open("w").unwrap());
    assert_fails(store.set_image("w", Some(&other)), "in use");
    drop(run);
    assert_eq!(store.set_image("w", Some(&other)).unwrap().image(), Some("other"));
    assert_eq!(mark(&store), "third");
    assert_eq!((home.count("workspaces/w/layers"), home.count("workspaces/w/tmp")), (0, 1));

    store.set_image("w", None).unwrap();
    assert_fails(store.open("w").unwrap().private_root(), "has no image");
}

#[test]
fn the_private_root_is_made_once_and_is_a_faithful_independent_copy() {
    let home = Home::new();
    let store = workspace_on_an_image(&home);
    shell(&home.path("workspaces/w"), "mkdir -p root.new/left-by-a-kill");
    let roots = eight_at_once(|n| {
        let root = store.open("w").unwrap().private_root().unwrap();
        fs::write(root.join(format!("tmp/{n}")), "").unwrap();
        root
    });
    let root = &roots[0];
    assert_eq!(root.join("tmp").read_dir().unwrap().count(), 8);
    assert!(!root.join("left-by-a-kill").exists());
    assert_eq!(["bin/sh", "ro", "tmp"].map(|name| mode(root.join(name))), [0o751, 0o555, 0o1777]);
    assert_eq!(root.join("link").read_link().unwrap().to_str(), Some("/bin/sh"));
    assert_eq!(root.join("bin/sh").metadata().unwrap().nlink(), 2);

    fs::write(root.join("bin/sh"), "changed").unwrap();
    assert_eq!((read(root.join("bin/twin")), mark(&store)), ("changed".into(), "first".into()));
}

#[test]
fn a_full_disk_leaves_no_half_root_and_can_be_cleared() {
    with_private_mounts(|| {
        let home = Home::new();
        shell(&home.path(""), "mkdir workspaces; mount -t tmpfs -o size=64k tmpfs workspaces");
        let store = workspace_on_an_image(&home);
        let run = store.open("w").unwrap();
        fs::write(run.workspace().tmp().join("filler"), [0; 100_000]).unwrap_err();
        assert_fails(run.private_root(), "no space");
        assert!(!run.has_private_root() && !home.path("workspaces/w/root.new").exists());
        assert_fails(store.create(NewWorkspace::named("other")), "no space");
        assert_fails(store.update_policy("w", |_| Ok("a = 1".into())), "no space");
        drop(run);
        assert_eq!((store.reset("w").unwrap().policy(), home.count("workspaces")), ("", 1));
        store.open("w").unwrap().private_root().unwrap();
        shell(&home.path(""), "umount workspaces");
    });
}
