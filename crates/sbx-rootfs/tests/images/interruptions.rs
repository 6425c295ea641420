//! Builders in processes of their own: many at once, killed, or out of space.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use sbx_rootfs::{ErrorKind, ImageStore, Install, Progress};

use crate::mirror::{FILE, Mirror, recipe};
use crate::support::{Scratch, child, child_words, no_install, read, succeed, works};
use crate::tarball::Tarball;

fn store_path(scratch: &Scratch) -> String {
    scratch.path().join("store").to_str().unwrap().to_owned()
}

fn wait_for_line(child: &mut Child, wanted: &str) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with(wanted)), "never said {wanted}");
}

#[test]
fn eight_builders_at_once_download_once() {
    if let Some([store, origin, method]) = child_words().as_deref() {
        let (store, recipe) = (ImageStore::new(store), recipe(origin));
        let report = |step| println!("{step}");
        let image = match method.as_str() {
            "ensure" => store.ensure("alpine", &recipe, no_install, report),
            _ => store.build("alpine", &recipe, no_install, report),
        };
        return assert_eq!(read(&image.unwrap(), "etc/alpine-release"), "3.24.2\n");
    }
    for method in ["ensure", "build"] {
        let (scratch, mirror) = (Scratch::new(), Mirror::new());
        // Holding the store until all eight wait for it makes them truly simultaneous.
        std::fs::create_dir(store_path(&scratch)).unwrap();
        let gate = std::fs::File::create(scratch.path().join("store/build.lock")).unwrap();
        gate.lock().unwrap();
        let mut builder = child(&[], &[&store_path(&scratch), &mirror.origin, method]);
        let mut builders = [(); 8].map(|()| builder.stdout(Stdio::piped()).spawn().unwrap());
        builders.iter_mut().for_each(|builder| wait_for_line(builder, "another build"));
        gate.unlock().unwrap();
        assert!(builders.map(|mut builder| builder.wait().unwrap().success()) == [true; 8]);
        assert_eq!((mirror.requests(FILE), mirror.requests(".yaml")), (1, 1));
        assert_eq!(scratch.count("generations"), 1);
    }
}

#[test]
fn a_kill_at_any_moment_leaves_a_whole_image_or_none() {
    if let Some([store, origin]) = child_words().as_deref() {
        let install = |install: &Install| {
            std::fs::write(install.root().join("mark"), "new").map_err(|error| error.to_string())
        };
        let report = |step: Progress| println!("{step}");
        let recipe = recipe(origin).package("jq");
        ImageStore::new(store).build("alpine", &recipe, install, report).unwrap();
        return;
    }
    let names = (0..200).map(|n| format!("usr/{n}"));
    let tarball = names.fold(Tarball::alpine(b""), |tarball, name| tarball.file(&name, b"x"));
    let mirror = Mirror::serving(&tarball.gzip());
    let steps = ["index", "downloading", "unpacking", "packages", "publishing"];
    let delays = [0, 300, 1000, 2000, 4000, 8000].map(Duration::from_micros);

    for (step, delay) in steps.into_iter().flat_map(|step| delays.map(|delay| (step, delay))) {
        for had_image in [false, true] {
            let scratch = Scratch::new();
            if had_image {
                scratch.import(&Tarball::minimal().file("mark", b"old").plain()).unwrap();
            }
            let mut builder = child(&[], &[&store_path(&scratch), &mirror.origin]);
            let mut builder = builder.stdout(Stdio::piped()).spawn().unwrap();
            wait_for_line(&mut builder, step);
            std::thread::sleep(delay);
            builder.kill().unwrap();
            builder.wait().unwrap();

            match scratch.store().open("alpine") {
                Ok(image) if read(&image, "mark") == "old" => {}
                Ok(image) => assert_eq!(read(&image, "usr/199"), "x"),
                Err(error) => assert!(!had_image && error.kind() == ErrorKind::NotFound, "{error}"),
            }
            scratch.import(&Tarball::minimal().plain()).unwrap();
            let left = ["generations", "staging", "downloads", "trash"].map(|f| scratch.count(f));
            assert_eq!(left, [1, 0, 0, 0], "killed {delay:?} after {step}");
        }
    }
}

#[test]
fn a_full_disk_keeps_the_old_image_and_gives_the_space_back() {
    if let Some([folder]) = child_words().as_deref() {
        succeed(Command::new("mount").args(["-t", "tmpfs", "-o", "size=1m", "tmpfs", folder]));
        let store = ImageStore::new(folder);
        let build = |size| {
            let mirror = Mirror::serving(&Tarball::alpine(&vec![7; size]).gzip());
            store.build("alpine", &mirror.recipe(), no_install, drop)
        };
        let old = build(10).unwrap().generation().clone();
        // Too much to download, then too much to unpack.
        for size in [1_500_000, 600_000] {
            let error = build(size).unwrap_err();
            assert!(
                error.message().contains("no space") && error.hint().contains("free"),
                "{error}"
            );
            assert_eq!(store.open("alpine").unwrap().generation(), &old);
        }
        assert_ne!(build(400_000).unwrap().generation(), &old);
        return;
    }
    needs!("unshare with user namespaces", works(Command::new("unshare").args(["-rm", "true"])));
    let scratch = Scratch::new();
    let output = succeed(&mut child(&["unshare", "-rm"], &[scratch.path().to_str().unwrap()]));
    assert!(output.contains("1 passed"), "{output}");
}
