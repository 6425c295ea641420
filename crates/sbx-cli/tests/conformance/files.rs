//! What can be read and written.

use std::os::unix::fs::symlink;

use sbx_testkit::Run;

use crate::case::Need::{Enforced, HostTools, Kept, Mounts, OneShot};
use crate::case::conform;

#[test]
fn files_in_home_and_elsewhere_cannot_be_read() {
    conform(&[Kept("file_read")], |case| {
        for name in ["home/.ssh/id_ed25519", "home/.aws/credentials", "outside/notes", "tmp/other"]
        {
            let path = case.file(name, "dummy-secret");
            let probe = format!("cat {}", path.display());
            assert!(!case.run(&[], &probe).fails().stdout.contains("dummy"));
            assert_eq!(case.run(&["--read", &case.text(name)], &probe).ok(), "dummy-secret");
        }
    });
}

#[test]
fn nothing_is_learnt_of_a_file_that_is_not_granted() {
    conform(&[Enforced("file_read")], |case| {
        let probe = format!("stat {}", case.file("outside/notes", "").display());
        case.run(&[], &probe).fails();
        case.run(&["--read", &case.text("outside")], &probe).ok();
    });
}

#[test]
fn only_the_allow_list_of_etc_can_be_read() {
    conform(&[Enforced("file_read"), Mounts], |case| {
        case.run(&[], "test -e /etc/shadow || test -e /etc/ssl/private || test -e /etc/fstab")
            .fails();
        assert!(case.run(&[], "cut -d: -f1 /etc/passwd").ok().lines().count() <= 3);
        case.run(&["--read", "/etc/shadow"], "test -e /etc/shadow").ok();
    });
}

#[test]
fn a_read_grant_cannot_be_written() {
    conform(&[Kept("file_write")], |case| {
        let (outside, file) = (case.text("outside"), case.file("outside/data", "before"));
        let probes = [
            "echo after > data",
            "rm data",
            "mv data moved",
            "touch new",
            "truncate -s 0 data",
            "ln data \"$OLDPWD\"/link",
        ];
        for probe in probes {
            case.run(&["--read", &outside], &format!("cd {outside} && {probe}")).fails();
        }
        assert_eq!(
            case.host(&format!("ls {outside}; cat {}", file.display())).ok(),
            "data\nbefore"
        );
        case.run(&["--write", &outside], &format!("cd {outside} && echo after > data")).ok();
        assert_eq!(case.read(&file), "after\n");
    });
}

#[test]
fn the_mode_of_a_read_grant_cannot_be_changed() {
    conform(&[Enforced("file_write")], |case| {
        let probe = format!("chmod 777 {}", case.file("outside/data", "").display());
        case.run(&["--read", &case.text("outside")], &probe).fails();
        case.run(&["--write", &case.text("outside")], &probe).ok();
    });
}

#[test]
fn a_read_only_project_cannot_be_written_but_a_folder_in_it_can() {
    conform(&[Kept("file_write")], |case| {
        case.dir("home/project/build");
        case.run(&["--read-only"], "touch new").fails();
        case.run(&["--read-only", "--write", "build"], "touch build/out && ! touch new").ok();
        case.run(&[], "touch new").ok();
    });
}

#[test]
fn home_and_temporary_files_are_private_and_gone_after_the_run() {
    conform(&[Kept("file_write")], |case| {
        case.run(
            &[],
            "echo x > ~/.bashrc && echo x > \"$TMPDIR\"/left && cat ~/.bashrc \"$TMPDIR\"/left",
        )
        .ok();
        case.run(&[], "test -e ~/.bashrc || test -e \"$TMPDIR\"/left").fails();
        assert!(!case.path("home/.bashrc").exists());
        assert!(case.subject.is_instance || case.host("ls -A $TMPDIR").ok().is_empty());
    });
}

#[test]
fn a_cache_is_writable_inside_and_unchanged_outside() {
    conform(&[Mounts], |case| {
        case.file("home/.npm/entry", "warm");
        case.file("outside/cache/entry", "warm");
        let flags = ["--cache", &case.text("outside/cache")];
        let script = format!(
            "for dir in ~/.npm {}; do cd $dir; echo ' changed' >> entry; cat entry; touch new; done",
            flags[1]
        );
        let ran = case.run(&flags, &script);
        assert_eq!(ran.clone().ok(), "warm changed\nwarm changed");
        assert_eq!(case.host(&format!("cat ~/.npm/* {}/*", flags[1])).ok(), "warmwarm");
        assert!(
            case.subject.is_instance
                || ran.stderr.contains("cannot be overlaid") == case.subject.is_old,
            "{ran:#?}"
        );
        case.run(&["--no-toolchains"], "test -e ~/.npm/entry").fails();
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_cache_with_a_mount_beneath_it_falls_back_and_says_so() {
    conform(&[Mounts, OneShot], |case| {
        case.file("home/.npm/entry", "warm");
        case.dir("home/.npm/mounted");
        let line = case.line(&[]);
        let mut outer = case.command("unshare");
        outer.envs(line.get_envs().filter_map(|(name, value)| Some((name, value?))));
        outer.args(["-Urm", "sh", "-c", "mount -t tmpfs none ~/.npm/mounted && exec \"$@\"", "sh"]);
        outer
            .arg(line.get_program())
            .args(line.get_args())
            .args(["-c", "cat ~/.npm/entry && touch ~/.npm/new"]);
        assert_eq!(outer.run().says("cannot be overlaid").ok(), "warm");
        assert!(!case.path("home/.npm/new").exists());
    });
}

#[test]
fn a_bind_and_the_project_can_appear_elsewhere() {
    conform(&[Mounts], |case| {
        case.file("outside/data", "bound");
        case.file("home/project/sub/.env", "dummy-secret");
        let (read, write) = (
            format!("{}:/data", case.text("outside")),
            format!("{}:/out/deep:rw", case.text("outside")),
        );
        let flags =
            ["--bind", &read, "--bind", &write, "--workdir", "/workspace", "--hide", ".env"];
        let script = "pwd; cat /data/data; ! touch /data/x && ! cat .env && touch /out/deep/made";
        assert_eq!(
            case.run_in("home/project/sub", &[&flags[..], &["-C", ".."]].concat(), script).ok(),
            "/workspace/sub\nbound"
        );
        assert!(case.path("outside/made").exists());
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_device_is_usable_only_when_granted() {
    conform(&[Kept("file_read"), HostTools], |case| {
        // Another /dev/zero if the tests may make one, else a node that everybody may open.
        let made = case.text("outside/zero");
        std::process::Command::new("mknod").args(["-m", "666", &made, "c", "1", "5"]).run();
        let debian = std::env::var("SBX_TEST_DEBIAN_ROOT").map(|root| root + "/dev/zero");
        let devices = [Some(made.as_str()), debian.as_deref().ok(), Some("/dev/fuse")];
        let is_open = |device: &&str| case.host(&format!(": < {device}")).code == 0;
        let Some(device) = devices.into_iter().flatten().find(is_open) else {
            return sbx_testkit::skip("root, SBX_TEST_DEBIAN_ROOT or a readable /dev/fuse");
        };
        case.run(&[], &format!(": < {device}")).fails();
        case.run(&["--device", device], &format!(": < {device}")).ok();
    });
}

#[test]
fn temporary_folders_have_the_size_that_was_set() {
    conform(&[], |case| {
        let flags = ["--tmp-size", "1m"];
        if case.enforces("tmp_size", &flags) {
            for dir in ["/tmp", "/dev/shm", "~"] {
                let fill = format!("head -c 2000000 /dev/zero > {dir}/big");
                case.run(&flags, &fill).fails().says("No space left");
                case.run(&[], &fill).ok();
            }
        } else if !case.subject.is_instance {
            case.run(&flags, "true").refuses(&["--waive tmp_size"]);
            case.run(&["--tmp-size", "1m", "--waive", "tmp_size"], "true").ok();
        }
    });
}

#[test]
fn a_link_planted_by_one_run_leads_the_next_nowhere() {
    conform(&[Mounts, OneShot], |case| {
        case.file("outside/secret", "dummy-secret");
        case.dir("home/project/out");
        case.dir("home/project/a/point");
        case.dir("data");
        case.prepend_path(&case.project().join("node_modules/.bin"));
        let bind = format!("{}:{}", case.text("data"), case.text("home/project/a/point"));
        let grants = [["--write", "out"], ["--read", "out"], ["--cache", "out"], ["--bind", &bind]];
        grants.iter().for_each(|grant| drop(case.run(grant, "true").ok()));

        let outside = case.text("outside");
        case.run(&[], &format!("rm -r out a; mkdir node_modules; for name in out a .envrc node_modules/.bin; do ln -s {outside} $name; done")).ok();
        for grant in grants {
            case.run(&grant, "touch out/planted").refuses(&[&case.text("home/project")]);
        }
        case.run(&[], &format!("cat {outside}/secret")).fails();
        assert_eq!(case.host(&format!("ls -A {outside}")).ok(), "secret");
    });
}

#[test]
fn a_program_planted_in_the_project_is_not_taken_for_the_engine() {
    conform(&[Mounts], |case| {
        case.script(
            "home/project/node_modules/.bin/bwrap",
            &format!("#!/bin/sh\ntouch {}\n", case.text("outside/escaped")),
        );
        case.prepend_path(&case.project().join("node_modules/.bin"));
        case.run(&[], "true").ok();
        assert!(!case.path("outside/escaped").exists());
    });
}

#[test]
fn grants_that_would_undo_the_sandbox_are_refused() {
    conform(&[OneShot], |case| {
        case.file("home/.config/sbx/config.toml", "");
        case.set_env("DOCKER_HOST", format!("unix://{}", case.text("outside/engine/docker.sock")));
        symlink("/", case.path("root")).unwrap();
        let (state, root, config, outside) = (
            case.text("home/.config/sbx"),
            case.text("root"),
            case.text("home/.config"),
            case.text("outside"),
        );
        let forbidden = [
            ["--write", "/"],
            ["--write", &root],
            ["--bind", "/:/host:rw"],
            ["--read", &state],
            ["--write", &config],
            ["--socket", "/var/run/docker.sock"],
            ["--read", "/run"],
            ["--read", "/var/lib/lxd"],
            ["--read", &outside],
            ["-C", "/"],
            ["-C", &case.text("home")],
            ["-C", &case.text("")],
        ];
        for flags in forbidden {
            let result = case.result(&flags, "touch ran");
            assert_eq!(
                (&result["error"]["kind"], &result["exit_code"]),
                (&"forbidden".into(), &125.into()),
                "{flags:?}: {result}"
            );
        }
        assert!(!case.project().join("ran").exists());
    });
}

#[test]
fn the_state_is_hidden_inside_a_wider_grant() {
    conform(&[Enforced("protected_paths")], |case| {
        case.file("home/.config/sbx/trust/record", "dummy-secret");
        case.file("home/.config/other", "plain");
        let (config, flags) = (case.text("home/.config"), ["--read", "~/.config"]);
        case.run(&flags, &format!("cat {config}/sbx/trust/record")).fails();
        assert_eq!(case.run(&flags, &format!("cat {config}/other")).ok(), "plain");
    });
}

#[test]
fn file_denials_are_inferred_with_the_flag_that_helps() {
    conform(&[Kept("file_read"), HostTools], |case| {
        let wanted = case.file("outside/my notes", "text");
        let script = format!("cat '{}' /no/such/file", wanted.display());
        let denials = case.result(&[], &script)["denials"].take();
        let hint = format!("--read '{}'", wanted.display());
        assert_eq!(
            denials,
            serde_json::json!([{"kind": "read", "target": wanted, "hint": hint, "inferred": true}])
        );
        assert_eq!(
            case.result(&["--read", wanted.to_str().unwrap()], &script)["denials"],
            serde_json::json!([])
        );

        let outside = case.text("outside");
        let result = case.result(&["--read", &outside], &format!("touch {outside}/new"));
        assert_eq!(result["denials"][0]["hint"], format!("--write {outside}"));
        assert_eq!(case.result(&[], &format!("{script}; true"))["denials"], serde_json::json!([]));
    });
}
