//! `--map-users`, for a user whose account and subordinate ids exist only in the test.

use std::process::Command;

use sbx_testkit::{Background, Run, skip, wait_until};

use crate::world::World;

pub(crate) struct Ids<'a>(&'a World);

impl<'a> Ids<'a> {
    pub(crate) fn of(world: &'a World) -> Option<Self> {
        world.has_subordinate_ids().then_some(Self(world))
    }

    /// `sbx` with the words of `line` as arguments.
    pub(crate) fn sbx(&self, line: &str) -> Command {
        self.with_ids(&self.0.line(line))
    }

    fn with_ids(&self, plain: &Command) -> Command {
        self.0.with_ids(&[], "", plain)
    }

    fn within(&self, workspace: &str, script: &str) -> String {
        self.sbx(&format!("run -w {workspace} sh -ec")).arg(script).run().ok()
    }
}

#[test]
fn without_subordinate_ids_it_says_how_to_get_them() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    ids.sbx("run -w w --map-users --engine bwrap id").run().refuses(&["native engine"]);
    ids.sbx("run --image base --map-users --cow id").run().refuses(&["--cow", "snapshots"]);
    ids.sbx("run -w w --map-users --user 70000 id").run().refuses(&["65536 subordinate ids"]);
    std::fs::write(world.path("etc/subuid"), "").unwrap();
    ids.sbx("run -w w --map-users id").run().refuses(&[
        "/etc/subuid",
        "usermod --add-subuids",
        " tester`",
    ]);
}

#[test]
fn owners_are_real_and_last_through_snapshots_until_removal() {
    const OWNERS: &str =
        "stat -c %u:%g:%a /etc/own /etc/own/f own own/f /tmp/own /tmp/own/f | xargs";
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    let sbx = |line: &str| ids.sbx(line).run().ok();
    sbx("workspace set w --map-users");
    ids.within("w", "for d in /etc/own own /tmp/own; do mkdir $d; echo x >$d/f; chown -R 70:71 $d; chmod 700 $d; chmod 4600 $d/f; done");
    let owners = |workspace| ids.within(workspace, &OWNERS.replace("xargs", "busybox xargs"));
    assert_eq!(owners("w"), ["70:71:700 70:71:4600"; 3].join(" "));
    assert_eq!(
        ids.sbx("run -w w --user 70:71 --json -c")
            .arg("id -u; cat own/f >/dev/stdout")
            .run()
            .json()["stdout"],
        "70\nx\n"
    );
    ids.sbx("run -w w --user 72 cat own/f").run().fails();
    ids.sbx("run -w w --user 70 touch /etc/new").run().fails();
    for round in 0..14 {
        ids.within("w", &format!("touch /etc/own/{round}"));
        sbx(&format!("workspace snapshot w s{round}"));
    }
    sbx("workspace fork w@s13 fork");
    ids.within("w", "chown -R 0:0 /etc/own; chown -R 5 own");
    sbx("workspace restore w s13");
    assert_eq!(
        [owners("w"), owners("fork")],
        [0, 1].map(|_| ["70:71:700 70:71:4600"; 3].join(" "))
    );
    sbx("workspace reset w");
    ids.within("w", "[ ! -e /etc/own -a ! -e /tmp/own ]");
    sbx("workspace rm w --yes");
    sbx("workspace rm fork --yes");
    assert_eq!(
        world.host("cd ~/.local/share/sbx/workspaces; find . -mindepth 1 | sort | xargs").ok(),
        "./.layers ./.layers.lock"
    );
}

#[test]
fn root_among_users_gains_nothing_on_the_host() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    world.init_git();
    world.file("home/project/.env", "dummy");
    let kept = world.file("outside/kept", "kept");
    let run = |script: &str| {
        let line =
            format!("run --image base --map-users --hide .env --bind {}:/kept -c", kept.display());
        ids.sbx(&line).arg(script).run()
    };
    assert_eq!(
        run("awk '/^Cap(Prm|Bnd)/ {print $2}' /proc/self/status").ok(),
        "00000000200405fb\n00000000200405fb"
    );
    for script in [
        "cat .env",
        "echo x >>.git/config",
        "busybox umount .env",
        "echo x >/kept",
        "unshare -U id",
        "cat /proc/1/environ",
    ] {
        run(script).fails();
    }
    let result = ids.sbx("run --image base --map-users --json id").run().json();
    assert!(
        result["enforcement"]["syscalls"]["gap"].as_str().unwrap().contains("subordinate"),
        "{result}"
    );
}

#[test]
fn a_project_that_is_closed_to_its_user_says_how_to_open_it() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    ids.sbx("workspace set w --map-users").run().ok();
    ids.within("w", "chown 7:7 .; chmod 750 .");
    ids.sbx("run -w w touch new").run().fails().says("unshare -r --map-auto chmod a+rx");
    let mut open = world.command("unshare");
    open.args(["-r", "--map-auto", "chmod", "a+rx"]).arg(world.data("workspaces/w/files"));
    ids.with_ids(&open).run().ok();
    ids.within("w", "touch new");
}

#[test]
fn only_a_user_who_may_rename_a_folder_has_it_copied() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    ids.sbx("run -w w --map-users --user 7 mv /lib /moved").run().fails();
    assert!(!world.data("workspaces/w/layers/root/upper/lib/apk").exists());
}

#[test]
fn an_image_cannot_give_the_projects_files_away() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.serves_alpine(3)) else { return };
    world.file("home/project/mine", "");
    let add =
        "cd ../../outside; gzip -d root.tar.gz; mkdir -p x/workspace; touch x/workspace/mine x/own
               tar -C x -rf root.tar --owner 7 --mode 4777 workspace own";
    world.host(add).ok();
    world.sbx("image build it --from ../../outside/root.tar").ok();
    assert_eq!(
        ids.sbx("run --image it --map-users stat -c %u:%a . mine /own").run().ok(),
        "0:755\n0:644\n7:4777"
    );
}

#[test]
fn runs_share_a_workspace_with_one_that_maps_users() {
    let world = World::new();
    let Some(ids) = Ids::of(&world).filter(|_| world.has_workspace()) else { return };
    for (first, second_starts) in [("--map-users", true), ("--net=off", false)] {
        let script = "rm -f /etc/go; touch up; until [ -e /etc/go ]; do sleep 0.01; done; rm up";
        let running = Background::start(ids.sbx(&format!("run -w w {first} -c")).arg(script));
        wait_until("it is up", || world.data("workspaces/w/files/up").exists());
        let second = ids.sbx("run -w w --map-users id").run();
        match second_starts {
            true => second.exits(0),
            false => second.refuses(&["without --map-users"]),
        };
        ids.within("w", "touch /etc/go");
        running.finish().ok();
    }
}

#[test]
fn debians_sudo_and_postgresql_install_and_work() {
    const USE: &str = r#"
        useradd -m ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann
        pg_ctlcluster 15 main start; su postgres -c 'cd; psql -Atc "select current_user"'; pg_ctlcluster 15 main stop"#;
    let (Some(root), Some(packages)) =
        (std::env::var_os("SBX_TEST_DEBIAN_ROOT"), std::env::var_os("SBX_TEST_DEBS"))
    else {
        return skip("SBX_TEST_DEBIAN_ROOT and SBX_TEST_DEBS");
    };
    let world = World::new();
    let Some(ids) = Ids::of(&world) else { return };
    world.line("image build debian --from").arg(root).run().ok();
    let bind = format!("--bind={}:/debs", packages.display());
    world.sbx("workspace create one --image debian").ok();
    world.line(&format!("run -w one {bind} -c")).arg("dpkg -i /debs/sudo_*").run().ok();

    ids.sbx("workspace create w --image debian --map-users").run().ok();
    let install =
        "DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends /debs/*.deb";
    ids.sbx(&format!("run -w w {bind} -c")).arg(install).run().ok();
    assert_eq!(ids.within("w", USE), "postgres");
    assert_eq!(
        ids.sbx("run -w w --user ann -c").arg("echo $HOME; id -un; sudo id -un").run().ok(),
        "/home/ann\nann\nroot"
    );
    ids.sbx("workspace rm w --yes").run().ok();
}
