//! Entries that leave the root, and archives that are damaged, huge or just unusual.

use std::os::unix::fs::MetadataExt;

use sbx_rootfs::ErrorKind::{Archive, TooLarge};
use tar::EntryType::{Char, Fifo, GNULongName, Link, Regular, Symlink, XGlobalHeader};

use crate::support::{Scratch, mode, read};
use crate::tarball::{Tarball, gzip};

/// A file and a folder outside the store, which no build may change.
fn with_outside(test: impl Fn(&Scratch, &str)) {
    let scratch = Scratch::new();
    let outside = scratch.path().join("outside");
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(outside.join("file"), "kept").unwrap();
    let state = || {
        let file = outside.join("file");
        let content = std::fs::read(&file).unwrap();
        let entries = outside.read_dir().unwrap().count();
        (content, entries, mode(&outside), mode(&file), file.metadata().unwrap().nlink())
    };
    let before = state();
    test(&scratch, outside.to_str().unwrap());
    assert_eq!(state(), before);
}

#[test]
fn every_entry_that_leaves_the_root_is_refused() {
    with_outside(|scratch, absolute| {
        let relative = "../../../../outside";
        let root = Tarball::minimal;
        for outside in [absolute, relative] {
            let (file, new) = (format!("{outside}/file"), format!("{outside}/new"));
            let door = || root().link(Symlink, "door", outside);
            for tarball in [
                root().file(&file, b"x"),
                root().folder(&new, 0o777),
                root().link(Symlink, &new, "x"),
                root().link(Link, "link", &file),
                door().file("door/file", b"x"),
                door().folder("door/new/", 0o777),
                door().link(Link, "link", "door/file"),
                door().link(Symlink, "hall", "door").file("hall/new", b"x"),
                door().link(Link, "twin", "door").file("twin/new", b"x"),
                door().link(Symlink, "hall", "absent/../door").file("hall/new", b"x"),
                root().entry(GNULongName, "././@LongLink", "", 0, file.as_bytes()).file("a", b"x"),
            ] {
                scratch.assert_refused(scratch.import(&tarball.gzip()), Archive, "leaves the root");
            }
        }
        for name in ["a/".repeat(400_000), "a/".repeat(300)] {
            let long = root().entry(GNULongName, "././@LongLink", "", 0, name.as_bytes());
            scratch.assert_refused(scratch.import(&long.file("a", b"").plain()), Archive, "limit");
        }
        let looping = root().link(Symlink, "a", "a").file("a/b", b"");
        scratch.assert_refused(scratch.import(&looping.plain()), Archive, "loops");
        let swapped = root().folder("a", 0o777).link(Symlink, "a", absolute);
        scratch.assert_refused(scratch.import(&swapped.plain()), Archive, "replace a folder");
        let top = Tarball::empty().link(Symlink, ".", absolute);
        scratch.assert_refused(scratch.import(&top.plain()), Archive, "replace a folder");
    });
}

#[test]
fn links_are_replaced_and_never_written_through() {
    with_outside(|scratch, outside| {
        let file = format!("{outside}/file");
        let tarball = Tarball::minimal()
            .link(Symlink, "a", &file)
            .link(Link, "twin", "a")
            .file("a", b"inside")
            .link(Symlink, "b", outside)
            .folder("b/", 0o711)
            .link(Symlink, "etc", outside)
            .link(Symlink, "var", outside);
        let image = scratch.import(&tarball.plain()).unwrap();
        assert_eq!((read(&image, "a"), mode(image.root().join("b"))), ("inside".into(), 0o711));
        assert!(image.root().join("twin").is_symlink());
    });
}

#[test]
fn ordinary_oddities_are_unpacked() {
    let scratch = Scratch::new();
    let tarball = Tarball::minimal()
        .entry(XGlobalHeader, "/tmp/GlobalHead", "", 0, b"13 comment=x\n")
        .folder("sealed/", 0o000)
        .entry(Regular, "sealed/su", "", 0o6755, b"su")
        .link(Link, "sudo", "./sealed/su")
        .link(Symlink, "lib", "usr/lib")
        .file("lib/libc.so", b"first")
        .file("lib/libc.so", b"second")
        .entry(Char, "dev/null", "", 0o666, b"")
        .entry(Fifo, "dev/pipe", "", 0o666, b"");
    let image = scratch.import(&tarball.plain()).unwrap();
    let su = image.root().join("sealed/su").metadata().unwrap();
    assert_eq!((su.mode() & 0o7777, su.nlink(), su.mtime()), (0o755, 2, 1_700_000_000));
    assert_eq!(read(&image, "usr/lib/libc.so"), "second");
    assert_eq!(image.root().join("dev").read_dir().unwrap().count(), 0);
    assert_eq!(image.size(), 13);
}

#[test]
fn gzip_may_be_padded_or_in_several_members() {
    let scratch = Scratch::new();
    let plain = Tarball::minimal().file("last", b"whole").plain();
    let bytes = [gzip(&plain[..700]), gzip(&plain[700..]), vec![0; 5000]].concat();
    assert_eq!(read(&scratch.import(&bytes).unwrap(), "last"), "whole");
}

#[test]
fn a_damaged_archive_is_refused() {
    let scratch = Scratch::new();
    let plain = Tarball::minimal().file("more", &[1; 2000]).plain();
    let packed = gzip(&plain);
    let mut altered = packed.clone();
    altered[2000] ^= 1;
    let long_name = Tarball::empty().entry(GNULongName, "x", "", 0, &vec![b'a'; 5 << 20]).plain();
    let (between_entries, within_a_file) = (&plain[..1024], &plain[..2000]);
    let no_checksum = &packed[..packed.len() - 4];
    for bytes in [b"", &[b'x'; 900][..], between_entries, within_a_file, no_checksum, &altered] {
        scratch.assert_refused(scratch.import(bytes), Archive, "damaged");
    }
    scratch.assert_refused(scratch.import(&long_name), Archive, "too long");
    scratch.assert_refused(scratch.import(b"BZh9"), Archive, "bzip2");
    let dangling = Tarball::minimal().link(Link, "a", "b").plain();
    scratch.assert_refused(scratch.import(&dangling), Archive, "missing");
}

#[test]
fn xz_and_zstd_are_read_to_their_last_frame_and_checked() {
    needs!("xz and zstd", ["xz", "zstd"].iter().all(|it| sbx_testkit::find_program(it).is_some()));
    let noise: Vec<u8> = (0..400_000u32).map(|n| (n.wrapping_mul(n) >> 7) as u8).collect();
    let plain = Tarball::minimal().file("noise", &noise).file("last", b"end").plain();
    for (program, between) in [("xz", &b"\0\0\0\0"[..]), ("zstd", b"\x50\x2a\x4d\x18\x02\0\0\0ab")]
    {
        let scratch = Scratch::new();
        let pack = |part: &[u8]| {
            let path = scratch.path().join("part");
            std::fs::write(&path, part).unwrap();
            std::process::Command::new(program).arg("-c").arg(path).output().unwrap().stdout
        };
        let packed = [&pack(&plain[..300_000]), between, &pack(&plain[300_000..])].concat();
        let mut altered = packed.clone();
        *altered.last_mut().unwrap() ^= 1;
        for bytes in
            [&packed[..6], &packed[..packed.len() / 2], &packed[..packed.len() - 2], &altered]
        {
            scratch.assert_refused(scratch.import(bytes), Archive, "damaged");
        }
        let image = scratch.import(&packed).unwrap();
        assert_eq!(std::fs::read(image.root().join("noise")).unwrap(), noise, "{program}");
        assert_eq!(std::fs::read(image.root().join("last")).unwrap(), b"end");
    }
}

#[test]
fn an_archive_past_the_limit_is_refused() {
    let scratch = Scratch::new();
    let large = Tarball::minimal().file("a", &[0; 6000]).file("b", &[0; 6000]);
    let many = (0..30).fold(Tarball::minimal(), |tarball, n| tarball.file(&n.to_string(), b""));
    for tarball in [large, many] {
        let recipe = scratch.recipe_for(&tarball.gzip()).max_size(10_000);
        scratch.assert_refused(scratch.build(&recipe), TooLarge, "10000 bytes");
    }
}
