//! What an Alpine build produces, and how packages get in.

use std::path::Path;

use sbx_rootfs::{ErrorKind, Install, Progress, Tier};
use tar::EntryType::Symlink;

use crate::mirror::Mirror;
use crate::support::{Scratch, bwrap, has_bwrap, in_bwrap, mode, no_install, read, succeed};
use crate::tarball::{Tarball, static_busybox};

#[test]
fn tier_0_keeps_alpines_links_and_modes() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    let mut steps = Vec::new();
    let store = scratch.store();
    let image = store.build("alpine", &mirror.recipe(), no_install, |s| steps.push(s)).unwrap();

    let root = image.root();
    assert_eq!(root.join("bin/sh").read_link().unwrap(), Path::new("/bin/busybox"));
    assert_eq!(root.join("var/tmp").read_link().unwrap(), Path::new("/tmp"));
    let modes = ["", "root", "tmp", "var/empty", "workspace"].map(|name| mode(root.join(name)));
    assert_eq!(modes, [0o755, 0o700, 0o1777, 0o555, 0o755]);
    assert_eq!(mode(scratch.path().join("store")), 0o700);
    let branch = format!("{}/alpine/v3.24", mirror.origin);
    assert_eq!(
        read(&image, "etc/apk/repositories"),
        format!("{branch}/main\n{branch}/community\n")
    );
    assert_eq!((image.alpine_version(), image.tier()), (Some("3.24.2"), 0));

    let [Progress::Resolving, .., last_download, Progress::Unpacking, Progress::Publishing] =
        steps[..]
    else {
        panic!("{steps:?}")
    };
    assert!(matches!(last_download, Progress::Downloading { received, total }
        if received > 200_000 && total == Some(received)));
}

#[test]
fn packages_are_installed_in_a_sandbox_and_the_image_runs() {
    let busybox = static_busybox();
    needs!("bwrap and a static busybox", busybox.is_some() && has_bwrap());
    let (scratch, mirror) =
        (Scratch::new(), Mirror::serving(&Tarball::alpine(&busybox.unwrap()).gzip()));

    let recipe = mirror.recipe().tier(Tier::Base).package("missing");
    let built = scratch.store().build("alpine", &recipe, in_bwrap, drop);
    scratch.assert_refused(built, ErrorKind::Install, "unable to select packages: missing");

    let recipe = mirror.recipe().tier(Tier::Tools).package("make").package("jq");
    let image = scratch.store().build("alpine", &recipe, in_bwrap, drop).unwrap();
    let script = ["/bin/sh", "-c", "echo $(/bin/busybox cat /etc/apk/world)"];
    let world = succeed(bwrap("--ro-bind", image.root()).args(script));
    let expected = "bash python3 py3-pip coreutils grep sed \
                    findutils curl wget git tar unzip jq gawk nodejs npm make";
    assert_eq!(world.trim(), expected);
    assert_eq!(image.packages().join(" "), expected);
    assert_eq!(mode(image.root().join("usr/bin/make")), 0o511, "no set-id bit, and readable");
}

#[test]
fn the_installer_gets_only_path_and_proxies() {
    let scratch = Scratch::new();
    let variables = [("HTTPS_PROXY", "http://u:dummy@127.0.0.1:1"), ("TOKEN", "dummy")];
    let recipe = scratch.recipe_for(&Tarball::alpine(b"").plain()).package("jq");
    let recipe = recipe.proxy_variables(variables.map(|(name, value)| (name.into(), value.into())));
    let mut names = Vec::new();
    let install = |install: &Install| {
        assert!(!format!("{install:?} {recipe:?}").contains("dummy"));
        assert_eq!(
            install.argv().join(" "),
            "/sbin/apk add --no-cache --no-progress --no-chown jq"
        );
        names.extend(install.env().iter().map(|(name, _)| name.clone()));
        Ok(())
    };
    scratch.store().build("alpine", &recipe, install, drop).unwrap();
    assert_eq!(names, ["PATH", "HTTPS_PROXY", "https_proxy"]);
}

#[test]
fn readiness_never_looks_at_the_host() {
    let scratch = Scratch::new();
    let on_host = scratch.path().join("program");
    std::fs::write(&on_host, "").unwrap();
    let on_host = on_host.to_str().unwrap();
    for target in [on_host, "../../../../../program", "sh"] {
        let built = scratch.import(&Tarball::empty().link(Symlink, "bin/sh", target).plain());
        scratch.assert_refused(built, ErrorKind::NotReady, "/bin/sh");
    }
    let tarball = Tarball::alpine(b"").link(Symlink, "usr/bin/python3", on_host).plain();
    let recipe = scratch.recipe_for(&tarball).tier(Tier::Base);
    let built = scratch.store().build("alpine", &recipe, |_| Ok(()), drop);
    scratch.assert_refused(built, ErrorKind::NotReady, "/usr/bin/python3");
}

#[test]
fn links_left_by_the_installer_do_not_lead_the_builder_out() {
    let scratch = Scratch::new();
    let outside = scratch.path().join("outside");
    std::fs::create_dir_all(outside.join("tmp")).unwrap();
    let recipe = scratch.recipe_for(&Tarball::alpine(b"").plain()).package("jq");
    let install = |install: &Install| {
        std::fs::rename(install.root().join("var"), install.root().join("old")).unwrap();
        std::os::unix::fs::symlink(&outside, install.root().join("var")).map_err(|e| e.to_string())
    };
    scratch.store().build("alpine", &recipe, install, drop).unwrap();
    assert!(outside.join("tmp").symlink_metadata().unwrap().is_dir());
}

#[test]
fn bad_options_are_refused_before_any_request() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    for (recipe, cause) in [
        (mirror.recipe().package("--allow-untrusted"), "not a package name"),
        (mirror.recipe().package("a b"), "not a package name"),
        (mirror.recipe().version("../3"), "not an Alpine version"),
        (mirror.recipe().machine("vax"), "architecture"),
        (mirror.recipe().mirror("no url"), "not a mirror's URL"),
        (mirror.recipe().mirror(mirror.origin.replace("//", "//u:p@")), "credentials"),
        (scratch.recipe_for(b"").version("3.24"), "does not apply"),
    ] {
        scratch.assert_refused(scratch.build(&recipe), ErrorKind::Invalid, cause);
    }
    for name in ["", ".", "..", "../b", "-a", "a+b", "a@b", &"a".repeat(65)] {
        let built = scratch.store().build(name, &mirror.recipe(), no_install, drop);
        scratch.assert_refused(built, ErrorKind::Invalid, "not an image name");
    }
    assert_eq!(mirror.requests(""), 0);
    let without_apk = scratch.recipe_for(&Tarball::minimal().plain()).tier(Tier::Base);
    scratch.assert_refused(scratch.build(&without_apk), ErrorKind::Install, "no apk");
}
