//! A real root, made by debootstrap.

use std::process::Command;

use sbx_testkit::{Run, skip};

use crate::world::World;

const PACKAGE: &str = r#"
mkdir -p p/DEBIAN p/usr/bin
printf 'Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: T <t@example.com>\nDescription: greets\n' >p/DEBIAN/control
printf '#!/bin/sh\nset -e\ntouch /var/log/greet; chown root:adm /var/log/greet\n' >p/DEBIAN/postinst
printf '#!/bin/sh\necho hello\n' >p/usr/bin/greet
chmod 755 p/DEBIAN p/DEBIAN/postinst p/usr/bin/greet
dpkg-deb -b p greet.deb && apt-get install -y ./greet.deb"#;

#[test]
fn an_ordinary_user_installs_a_deb() {
    let Some(root) = std::env::var_os("SBX_TEST_DEBIAN_ROOT") else {
        return skip("SBX_TEST_DEBIAN_ROOT");
    };
    let world = World::new();
    let tarball = world.path("outside/debian.tar");
    Command::new("tar").arg("-cf").arg(&tarball).arg("-C").arg(root).arg(".").run().ok();
    world.line("image build debian --from").arg(&tarball).run().ok();
    std::fs::remove_file(tarball).unwrap();
    world.sbx("workspace create w --image debian").ok();
    world.within("w", PACKAGE).ok();
    assert_eq!(world.within("w", "greet && ls /var/log/greet").ok(), "hello\n/var/log/greet");
    // As apk 2 sets a file capability. The kernel itself answers for any other size.
    let set = |name: &str, size: u32| {
        let call = format!(
            "syscall({}, fileno F, my $name = '{name}', my $value = 'x' x {size}, {size}, 0)",
            nix::libc::SYS_fsetxattr
        );
        world.line("run -w w perl -e").arg(format!("open F, '>f'; {call}; print $! + 0")).run().ok()
    };
    assert_eq!(set("security.capability", 20), nix::libc::EOPNOTSUPP.to_string());
    assert_eq!(set("security.other", 19), nix::libc::EPERM.to_string());
    world.sbx("run --image debian greet").exits(127);
    if sbx_testkit::has_programs(&["bwrap"]) {
        world.sbx("run -w w --engine bwrap dpkg -r greet").ok();
        world.sbx("run -w w greet").exits(127);
    }
}
