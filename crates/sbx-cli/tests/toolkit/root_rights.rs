//! What root may do in an image with one user, and what stays out of its reach.

use sbx_testkit::Run;

use crate::world::World;

#[test]
fn root_overrides_modes_and_listens_on_port_80() {
    const SCRIPT: &str =
        "mkdir /etc/d; echo a >/etc/d/f; chmod 440 /etc/d/f; chmod 0 /etc/d; echo b >>/etc/d/f
                          httpd -p 127.0.0.1:80 -h /etc/d; wget -qO- http://127.0.0.1/f";
    for world in World::all().filter(World::has_workspace) {
        assert_eq!(world.line("run -w w sh -ec").arg(SCRIPT).run().ok(), "a\nb");
        assert_eq!(
            world.within("w", "awk '/^(CapBnd|NoNew)/ {print $2}' /proc/self/status").ok(),
            "0000000000000402\n1"
        );
    }
}

#[test]
fn a_plain_run_listens_on_port_80() {
    let world = World::new();
    if world.serves_alpine(3) {
        world.file("home/project/page", "served");
        let script = "busybox httpd -p 127.0.0.1:80; busybox wget -qO- http://127.0.0.1/page; grep CapBnd /proc/self/status";
        assert_eq!(
            world.line("run sh -ec").arg(script).run().ok(),
            "servedCapBnd:\t0000000000000000"
        );
    }
}

#[test]
fn guards_and_read_only_grants_hold_against_root() {
    for world in World::all().filter(World::has_workspace) {
        for name in
            ["home/project/.env", "home/project/keys/id", "home/project/fixed", "outside/kept"]
        {
            world.file(name, "dummy");
        }
        let kept = world.text("outside/kept");
        let line = format!(
            "run --image base --hide .env --hide keys --protect fixed --bind {kept}:/kept -c"
        );
        for script in [
            "cat .env",
            "cat keys/id",
            "touch keys/new",
            "echo x >fixed",
            "chmod 0 fixed",
            "echo x >/kept",
            "cat /proc/1/environ",
        ] {
            assert_eq!(world.line(&line).arg(script).run().fails().stdout, "", "{script}");
        }
    }
}
