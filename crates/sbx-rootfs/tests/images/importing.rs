//! Images from folders and from tarballs that real tools made.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use sbx_rootfs::{ErrorKind, Recipe};

use crate::support::{Scratch, bwrap, has_bwrap, mode, read, succeed};

#[test]
fn a_folder_and_its_tarballs_give_the_same_root() {
    let scratch = Scratch::new();
    let script = r#"mkdir -p source/bin source/ro && cd source && echo sh > bin/sh && ln bin/sh ro/twin
        chmod 4750 bin/sh && touch -d @1700000000 bin/sh && ln -s /bin/sh absolute && mkfifo pipe
        echo odd > "$(printf 'a b\t\377%0150d' 0)" && chmod 555 ro
        tar --format=gnu -czf ../gnu.tgz . && tar --format=pax -cf ../pax.tar ."#;
    succeed(Command::new("sh").args(["-ec", script]).current_dir(scratch.path()));
    symlink("source", scratch.path().join("link")).unwrap();

    let listings = ["link", "gnu.tgz", "pax.tar"].map(|source| {
        let image = scratch.build(&Recipe::from_path(scratch.path().join(source))).unwrap();
        let shell = image.root().join("bin/sh").metadata().unwrap();
        assert_eq!(
            (shell.mode() & 0o7777, shell.nlink(), shell.mtime()),
            (0o750, 2, 1_700_000_000)
        );
        assert_eq!(
            (mode(image.root().join("ro")), read(&image, "ro/twin")),
            (0o555, "sh\n".into())
        );
        listing(image.root())
    });
    assert!(listings[0].contains("absolute l 777 1 /bin/sh") && !listings[0].contains("pipe"));
    assert_eq!([&listings[1], &listings[2]], [&listings[0]; 2]);
}

#[test]
fn rare_forms_are_read_from_gnu_tarballs_and_refused_in_pax_ones() {
    let long_name = format!("a\n{}", "b".repeat(150));
    for (name, size, cause) in [("holes", 1 << 20, "sparse"), (&long_name, 0, "long name")] {
        let scratch = Scratch::new();
        let source = scratch.path().join("source");
        fs::create_dir_all(source.join("bin")).unwrap();
        fs::write(source.join("bin/sh"), "").unwrap();
        fs::File::create(source.join(name)).unwrap().set_len(size).unwrap();
        let import = |format| {
            succeed(Command::new("tar").args([format, "-cSf", "../t", "."]).current_dir(&source));
            scratch.build(&Recipe::from_path(scratch.path().join("t")))
        };
        scratch.assert_refused(import("--format=pax"), ErrorKind::Archive, cause);
        let image = import("--format=gnu").unwrap();
        assert_eq!(image.root().join(name).metadata().unwrap().len(), size);
    }
}

fn listing(root: &Path) -> String {
    let script = "find . -printf '%p %y %m %n %l\\n' | LC_ALL=C sort";
    succeed(Command::new("sh").args(["-c", script]).current_dir(root))
}

#[test]
fn a_folder_that_cannot_be_an_image_is_refused() {
    let scratch = Scratch::new();
    let source = scratch.path().join("source");
    let recipe = Recipe::from_path(&source);
    scratch.assert_refused(scratch.build(&recipe), ErrorKind::Io, "no such file");
    fs::create_dir(&source).unwrap();
    fs::write(source.join("file"), [0; 100]).unwrap();
    scratch.assert_refused(scratch.build(&recipe), ErrorKind::NotReady, "/bin/sh");
    scratch.assert_refused(scratch.build(&recipe.max_size(99)), ErrorKind::TooLarge, "99");
    let above = Recipe::from_path(scratch.path());
    scratch.assert_refused(scratch.build(&above), ErrorKind::Invalid, "contains the image store");
}

#[test]
fn a_real_debian_root_runs() {
    let root = std::env::var_os("SBX_TEST_DEBIAN_ROOT");
    needs!("bwrap and a debootstrap root in SBX_TEST_DEBIAN_ROOT", root.is_some() && has_bwrap());
    let (scratch, root) = (Scratch::on_disk(), root.unwrap());
    let tarball = scratch.path().join("debian.tar");
    succeed(Command::new("tar").arg("-C").arg(&root).arg("-cf").arg(&tarball).arg("."));

    let listings = [root.as_ref(), tarball.as_path()].map(|source| {
        let image = scratch.build(&Recipe::from_path(source)).unwrap();
        let script =
            "PATH=/usr/sbin:/usr/bin dpkg --verify bash coreutils perl-base; perl -e 'print 6*7'";
        let output = succeed(bwrap("--ro-bind", image.root()).args(["/bin/bash", "-ec", script]));
        assert_eq!(output, "42");
        listing(image.root())
    });
    assert!(listings[0].lines().count() > 3000 && listings[0] == listings[1]);
}
