//! OCI layouts written blob by blob: layers, whiteouts, digests and limits.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sbx_rootfs::ErrorKind::{Archive, Checksum, Invalid, NotReady, TooLarge};
use sbx_rootfs::{Image, Recipe};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::EntryType::{Link, Regular, Symlink};

use crate::support::{Scratch, mode, no_install, read, succeed};
use crate::tarball::{Tarball, gzip};

struct Layout(PathBuf);

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(bytes))
}

impl Layout {
    fn new(scratch: &Scratch) -> Self {
        let folder = scratch.path().join("layout");
        fs::create_dir_all(folder.join("blobs/sha256")).unwrap();
        fs::write(folder.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#).unwrap();
        Self(folder)
    }

    fn path(&self, descriptor: &Value) -> PathBuf {
        self.0.join("blobs").join(descriptor["digest"].as_str().unwrap().replace(':', "/"))
    }

    fn blob(&self, bytes: impl AsRef<[u8]>) -> Value {
        let bytes = bytes.as_ref();
        let descriptor = json!({"mediaType": "a/b", "digest": digest(bytes), "size": bytes.len()});
        fs::write(self.path(&descriptor), bytes).unwrap();
        descriptor
    }

    /// The manifest of `layers`, with `settings` on top of a plain configuration.
    fn image(&self, layers: &[Vec<u8>], settings: Value) -> Value {
        let ids = Vec::from_iter(layers.iter().map(|layer| digest(layer)));
        let mut config = json!({"os": "linux", "architecture": "riscv64", "rootfs": {"type": "layers", "diff_ids": ids}});
        config.as_object_mut().unwrap().extend(settings.as_object().cloned().unwrap_or_default());
        let layers = Vec::from_iter(layers.iter().map(|layer| self.blob(gzip(layer))));
        let config = self.blob(config.to_string());
        self.blob(json!({"schemaVersion": 2, "config": config, "layers": layers}).to_string())
    }

    fn recipe(&self, manifests: &[Value]) -> Recipe {
        fs::write(self.0.join("index.json"), index(manifests)).unwrap();
        Recipe::from_path(&self.0).machine("riscv64")
    }

    fn of(&self, layers: impl IntoIterator<Item = Tarball>) -> Recipe {
        self.recipe(&[
            self.image(&Vec::from_iter(layers.into_iter().map(Tarball::plain)), Value::Null)
        ])
    }
}

fn index(manifests: &[Value]) -> String {
    json!({"schemaVersion": 2, "manifests": manifests}).to_string()
}

fn listing(image: &Image) -> String {
    let mut find = std::process::Command::new("sh");
    succeed(find.args(["-c", "find t -printf '%p:%y\n' | sort | xargs"]).current_dir(image.root()))
}

#[test]
fn upper_layers_replace_delete_and_hide() {
    let scratch = Scratch::new();
    let names = [
        "kept",
        "gone",
        "dir-gone/a",
        "opaque/old",
        "opaque/sub/old",
        "to-file/a",
        "to-dir",
        "back/old",
        "new",
    ];
    let lowest =
        names.iter().fold(Tarball::empty(), |layer, name| layer.file(&format!("t/{name}"), b"1"));
    let middle = Tarball::empty()
        .file("t/opaque/sub/new", b"2")
        .file("t/opaque/.wh..wh..opq", b"")
        .file("t/.wh.gone", b"")
        .file("t/.wh.dir-gone", b"")
        .file("t/.wh.back", b"")
        .file("t/to-file", b"2")
        .file("t/to-dir/a", b"2")
        .file("t/new", b"2")
        .file("t/.wh.new", b"");
    let top = Tarball::empty().folder("t/back/", 0o555).file("/t/back/new", b"3");
    let image = scratch.build(&Layout::new(&scratch).of([lowest, middle, top])).unwrap();
    assert_eq!(
        listing(&image),
        "t/back/new:f t/back:d t/kept:f t/new:f t/opaque/sub/new:f t/opaque/sub:d t/opaque:d \
         t/to-dir/a:f t/to-dir:d t/to-file:f t:d\n"
    );
    assert_eq!((read(&image, "t/new"), mode(image.root().join("t/back"))), ("2".into(), 0o555));
}

#[test]
fn the_settings_and_owners_come_along() {
    let (scratch, config) =
        (Scratch::new(), json!({"Env": ["A=b=c", "bare"], "User": "app", "WorkingDir": "srv/app"}));
    let layout = Layout::new(&scratch);
    let lower = Tarball::empty().entry(Regular, "su", "", 0o4755, b"").file("gone", b"").plain();
    let layers = [lower, Tarball::empty().file(".wh.gone", b"").plain()];
    let image =
        scratch.build(&layout.recipe(&[layout.image(&layers, json!({"config": config}))])).unwrap();
    assert_eq!(Vec::from_iter(image.env()), [("A", "b=c")]);
    assert_eq!((image.user(), image.working_dir()), (Some("app"), Some(Path::new("/srv/app"))));
    assert!(image.root().join("srv/app").is_dir());
    assert_eq!(mode(image.root().join("su")), 0o755);
    assert_eq!(fs::read_to_string(image.owners().unwrap()).unwrap(), "0 42 4755 su\0");
}

#[test]
fn a_layer_is_stored_once_and_goes_with_its_last_image() {
    let scratch = Scratch::new();
    let (layout, store) = (Layout::new(&scratch), scratch.store());
    let build = |name: &str| {
        let recipe = layout.of([Tarball::minimal(), Tarball::empty().file("own", name.as_bytes())]);
        let image = store.build(name, &recipe, no_install, drop).unwrap();
        image.root().join("bin/sh").metadata().unwrap().ino()
    };
    assert_eq!(build("host:5000/one:1"), build("two"));
    assert_eq!(store.list().unwrap(), ["host:5000/one:1", "two"]);
    assert_eq!(scratch.count("layers"), 3);
    store.remove("host:5000/one:1").unwrap();
    assert_eq!(scratch.count("layers"), 2);
    store.remove("two").unwrap();
    assert_eq!(scratch.count("layers"), 0);
}

#[test]
fn half_a_layer_that_a_killed_build_left_is_not_used() {
    let scratch = Scratch::new();
    let id = digest(&Tarball::minimal().plain()).replace("sha256:", "store/layers/");
    fs::create_dir_all(scratch.path().join(id).join("root")).unwrap();
    let image = scratch.build(&Layout::new(&scratch).of([Tarball::minimal()])).unwrap();
    assert_eq!(read(&image, "bin/sh"), "shell");
}

#[test]
fn an_installer_changes_no_layer() {
    let scratch = Scratch::new();
    let recipe = Layout::new(&scratch).of([Tarball::alpine(b"busybox")]);
    let plain = scratch.build(&recipe).unwrap();
    let install = |it: &sbx_rootfs::Install| {
        fs::write(it.root().join("bin/busybox"), "changed").map_err(|it| it.to_string())
    };
    let more = scratch.store().build("more", &recipe.package("jq"), install, drop).unwrap();
    assert_eq!([read(&plain, "bin/busybox"), read(&more, "bin/busybox")], ["busybox", "changed"]);
}

#[test]
fn a_hostile_layer_touches_nothing_outside() {
    let scratch = Scratch::new();
    let (layout, outside) = (Layout::new(&scratch), scratch.path().join("o"));
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("victim"), "safe").unwrap();
    let (absolute, climbing) = (outside.to_str().unwrap(), "../../../../o");
    for target in [absolute, climbing] {
        let link = || {
            Tarball::empty()
                .link(Symlink, "x", target)
                .link(Symlink, "etc", target)
                .link(Symlink, "var", target)
        };
        let victim = format!("{target}/victim");
        for layers in [
            vec![link().file("x/victim", b"owned")],
            vec![link(), Tarball::empty().file("x/victim", b"owned").file("x/new", b"")],
            vec![link(), Tarball::empty().file("x/.wh.victim", b"")],
            vec![link().file("x/.wh..wh..opq", b"")],
            vec![link().folder("x/", 0o000).file(".wh...", b"").file(".wh.", b"")],
            vec![link().link(Link, "y", "x/victim")],
            vec![Tarball::empty().link(Link, "y", &victim).file("y", b"owned")],
            vec![Tarball::empty().file(&victim, b"owned")],
        ] {
            let _ = scratch.build(&layout.of(layers));
            let left = (
                outside.read_dir().unwrap().count(),
                outside.join("victim").metadata().unwrap().nlink(),
            );
            assert_eq!(
                (left, fs::read_to_string(outside.join("victim")).unwrap()),
                ((1, 1), "safe".into())
            );
            assert_eq!(mode(&outside) & 0o700, 0o700);
        }
    }
}

#[test]
fn every_digest_is_verified() {
    let scratch = Scratch::new();
    let layout = Layout::new(&scratch);
    let layers = [Tarball::minimal().plain()];
    for part in ["", "/config", "/layers/0"] {
        let image = layout.image(&layers, Value::Null);
        let manifest: Value =
            serde_json::from_slice(&fs::read(layout.path(&image)).unwrap()).unwrap();
        let path =
            layout.path(if part.is_empty() { &image } else { manifest.pointer(part).unwrap() });
        let mut bytes = fs::read(&path).unwrap();
        bytes[5] ^= 1;
        fs::write(path, bytes).unwrap();
        scratch.assert_refused(scratch.build(&layout.recipe(&[image])), Checksum, "SHA-256");
    }
    let claims = |id: &str| {
        layout.recipe(&[
            layout.image(&layers, json!({"rootfs": {"type": "layers", "diff_ids": [id]}}))
        ])
    };
    scratch.assert_refused(scratch.build(&claims(&digest(b"other"))), Checksum, "layer");
    scratch.assert_refused(scratch.build(&claims("sha256:../../x")), Archive, "no digest");
}

#[test]
fn every_size_has_a_limit() {
    let scratch = Scratch::new();
    let layout = Layout::new(&scratch);
    let large = |name| Tarball::empty().file(name, &[0; 6000]);
    scratch.assert_refused(
        scratch.build(&layout.of([large("a"), large("b")]).max_size(10_000)),
        TooLarge,
        "10000",
    );
    scratch.assert_refused(
        scratch.build(&layout.of((0..257).map(|_| Tarball::empty()))),
        Archive,
        "256",
    );
    let long = layout.image(&[], json!({"author": "a".repeat(5 << 20)}));
    scratch.assert_refused(scratch.build(&layout.recipe(&[long])), TooLarge, "configuration");
    scratch.assert_refused(
        scratch.build(&layout.recipe(&[layout.blob(vec![b' '; 5 << 20])])),
        TooLarge,
        "manifest",
    );
    let nested =
        (0..10).fold(layout.image(&[], Value::Null), |inner, _| layout.blob(index(&[inner])));
    scratch.assert_refused(scratch.build(&layout.recipe(&[nested])), Archive, "nested");
}

#[test]
fn the_image_for_this_machine_and_name_is_chosen() {
    let scratch = Scratch::new();
    let layout = Layout::new(&scratch);
    let image = |architecture: &str, name: &str| {
        let layers =
            [Tarball::empty().file("which", format!("{name} {architecture}").as_bytes()).plain()];
        let mut image = layout.image(&layers, json!({"architecture": architecture}));
        image["platform"] = json!({"os": "linux", "architecture": architecture});
        image["annotations"] = json!({"org.opencontainers.image.ref.name": name});
        image
    };
    let recipe = layout.recipe(&[
        image("unknown", "a"),
        image("arm64", "a"),
        image("amd64", "a"),
        image("amd64", "b"),
    ]);
    let build = |name, machine| {
        scratch.store().build(name, &recipe.clone().machine(machine), no_install, drop)
    };
    scratch.assert_refused(build("c", "x86_64"), Invalid, r#""b""#);
    scratch.assert_refused(build("b", "aarch64"), NotReady, "not for linux/arm64");
    let unnamed = ["x", "y"].map(|it| layout.image(&[], json!({"author": it})));
    let index = fs::read(layout.0.join("index.json")).unwrap();
    scratch.assert_refused(scratch.build(&layout.recipe(&unnamed)), Invalid, "2 container images");
    fs::write(layout.0.join("index.json"), index).unwrap();
    assert_eq!(read(&build("a", "aarch64").unwrap(), "which"), "a arm64");
    assert_eq!(read(&build("b", "x86_64").unwrap(), "which"), "b amd64");
}
