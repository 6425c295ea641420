//! What keeps a generation, and what is stored about it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sbx_rootfs::{ErrorKind, Image, ImageStore};

use crate::mirror::Mirror;
use crate::support::{Scratch, read, succeed};
use crate::tarball::Tarball;

fn build(scratch: &Scratch, mark: &str) -> Image {
    scratch.import(&Tarball::minimal().file("mark", mark.as_bytes()).plain()).unwrap()
}

#[test]
fn an_open_image_outlives_rebuilding_and_removal() {
    let scratch = Scratch::new();
    let store = scratch.store();
    let first = build(&scratch, "first");
    build(&scratch, "second");
    assert_eq!(read(&store.open("alpine").unwrap(), "mark"), "second");
    assert_eq!(store.list().unwrap(), ["alpine"]);

    store.remove("alpine").unwrap();
    assert_eq!(store.open("alpine").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(store.remove("alpine").unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!((read(&first, "mark"), scratch.count("generations")), ("first".into(), 1));

    let id = first.generation().clone();
    drop(first);
    assert_eq!(store.collect().unwrap(), [id]);
    assert_eq!(scratch.count("generations") + scratch.count("trash"), 0);
}

#[test]
fn removal_frees_the_download_too() {
    let scratch = Scratch::new();
    scratch.build(&Mirror::new().recipe()).unwrap();
    assert_eq!(scratch.count("downloads"), 1);
    scratch.store().remove("alpine").unwrap();
    assert_eq!(scratch.count("downloads"), 0);
}

#[test]
fn pins_hold_until_unpinned_or_their_holder_is_deleted() {
    let scratch = Scratch::new();
    let store = scratch.store();
    let holders = scratch.path().join("holders");
    let image = build(&scratch, "pinned");
    for name in ["a", "b"] {
        fs::create_dir_all(holders.join(name)).unwrap();
        store.pin(&image, &holders.join(name)).unwrap();
    }
    let id = image.generation().clone();
    drop(image);
    store.remove("alpine").unwrap();
    store.unpin(&id, &holders.join("a")).unwrap();
    assert_eq!(store.collect().unwrap(), []);

    // As when the holders' disk is not mounted.
    fs::rename(&holders, scratch.path().join("away")).unwrap();
    assert_eq!(store.collect().unwrap(), []);
    fs::rename(scratch.path().join("away"), &holders).unwrap();
    assert_eq!(read(&store.open_generation(&id).unwrap(), "mark"), "pinned");

    fs::remove_dir(holders.join("b")).unwrap();
    assert_eq!(store.collect().unwrap(), [id]);
}

#[test]
fn readers_always_get_a_whole_image_during_rebuilds() {
    let scratch = Scratch::new();
    build(&scratch, "whole");
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    let image = scratch.store().open("alpine").unwrap();
                    scratch.store().collect().unwrap();
                    assert_eq!(read(&image, "mark"), "whole");
                }
            });
        }
        let builder = scope.spawn(|| (0..20).for_each(|_| drop(build(&scratch, "whole")))).join();
        done.store(true, Relaxed);
        builder.unwrap();
    });
}

#[test]
fn a_newer_or_damaged_manifest_is_refused_and_can_be_rebuilt() {
    let scratch = Scratch::new();
    for (text, cause) in [("version = 2", "format version 2"), ("version = ", "damaged")] {
        fs::write(build(&scratch, "").root().with_file_name("manifest.toml"), text).unwrap();
        let error = scratch.store().open("alpine").unwrap_err();
        assert!(error.kind() == ErrorKind::Format && error.message().contains(cause), "{error}");
    }
}

#[test]
fn the_version_1_fixture_opens() {
    let scratch = Scratch::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/formats/image-v1");
    succeed(Command::new("cp").arg("-a").arg(fixture).arg(scratch.path()));
    let store = ImageStore::new(scratch.path().join("image-v1"));
    assert_eq!(store.collect().unwrap(), []);
    let image = store.open("alpine").unwrap();
    assert_eq!(image.generation().as_str(), "5f0c1d2e3a4b6978");
    assert_eq!((image.alpine_version(), image.packages()), (Some("3.24.2"), &["jq".into()][..]));
    assert_eq!(read(&image, "etc/alpine-release"), "3.24.2\n");
}
