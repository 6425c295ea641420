//! Paths and arguments as they really come: through links, and with any bytes in them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use sbx_testkit::{Background, Run};

use crate::case::Need::{Enforced, HostTools, Kept, Mounts, OneShot};
use crate::case::conform;

#[cfg(target_os = "linux")]
const ODD: &[u8] = b"a b'\"[x]*$(c):,\\\n\xff\xc3\xa9";
/// Apple's file systems take UTF-8 only.
#[cfg(not(target_os = "linux"))]
const ODD: &[u8] = b"a b'\"[x]*$(c):,\\";

#[test]
fn arguments_arrive_byte_for_byte() {
    conform(&[HostTools], |case| {
        let odd = OsStr::from_bytes(ODD);
        let output = case
            .line(&[])
            .args(["--", "printf", "%s|"])
            .args([odd, "".as_ref(), "--json".as_ref()])
            .output()
            .unwrap();
        assert_eq!(output.stdout, [ODD, b"||--json|"].concat());
    });
}

#[test]
fn rules_on_odd_names_hold() {
    conform(&[Enforced("protected_paths"), Mounts], |case| {
        let odd = OsStr::from_bytes(ODD);
        let (project, cache) =
            (case.dir(case.home().join(odd)), case.dir(case.path("outside").join(odd)));
        case.file(project.join(odd), "dummy-secret");
        case.file(project.join("x.pem"), "dummy-secret");
        case.file(cache.join("entry"), "warm");
        let run = |flags: &[&OsStr]| {
            let mut line =
                case.line_in(&project, &[flags, &["--cache".as_ref(), cache.as_ref()]].concat());
            line.args(["--", "sh", "-c", "cat ./* \"$0\"/entry; touch \"$0\"/new"])
                .arg(&cache)
                .run()
                .ok()
        };
        assert_eq!(
            run(&["--hide".as_ref(), odd, "--hide-glob".as_ref(), "*.pem".as_ref()]),
            "warm"
        );
        assert_eq!(run(&[]), "dummy-secretdummy-secretwarm");
    });
}

#[test]
fn the_project_home_and_path_work_through_links() {
    conform(&[Kept("file_read"), HostTools], |case| {
        case.script("outside/tools/greet", "#!/bin/sh\necho hello\n");
        case.file("outside/dotfiles/gitconfig", "[user]\nname = Linked\n");
        case.file("outside/data/file", "data");
        case.host("cd ..; ln -s ../outside/tools bin; ln -s ../outside/dotfiles/gitconfig .gitconfig; ln -s ../outside/data data; ln -s project link; ln -s home ../linked-home").ok();
        case.prepend_path(&case.path("linked-home/bin"));
        case.set_env("HOME", case.path("linked-home"));
        let (link, data) = (case.text("home/link"), case.text("home/data"));
        let script =
            format!("greet; grep -o Linked ~/.gitconfig; cat {data}/file; cd {link} && touch made");
        assert_eq!(case.run(&["-C", &link, "--read", &data], &script).ok(), "hello\nLinked\ndata");
        assert!(case.project().join("made").exists());
    });
}

#[test]
fn a_project_entered_through_a_link_has_that_name_inside() {
    conform(&[OneShot, HostTools], |case| {
        case.file("home/project/file", "data");
        case.host("ln -s project ../link").ok();
        let link = case.text("home/link");
        case.set_env("PWD", &link);
        let script = format!("cat {link}/file");
        assert_eq!(case.run(&[], &script).ok(), "data");
        if case.has_mounts() {
            let bind = format!("{}:{link}/file", case.text("home/project/file"));
            assert_eq!(case.run(&["--bind", &bind], &script).ok(), "data");
        }
    });
}

#[test]
fn a_restriction_follows_a_link_to_its_target() {
    conform(&[crate::case::Need::Guards], |case| {
        case.file("home/project/real/env", "dummy-secret");
        case.host("ln -s real/env .env").ok();
        case.run(&["--hide", ".env"], "cat .env || cat real/env").fails();
        case.run(&[], "cat .env").ok();
    });
}

#[test]
fn dangling_links_and_loops_are_named_in_the_error() {
    conform(&[OneShot], |case| {
        case.host("ln -s nowhere dangling; ln -s loop loop").ok();
        case.prepend_path(&case.project().join("loop"));
        for flag in ["--read", "--hide", "--protect"] {
            for name in ["dangling", "loop", "missing"] {
                case.run(&[flag, name], "true").refuses(&[name]);
            }
        }
        case.run(&[], "true").ok();
    });
}

#[test]
fn many_runs_at_once_do_not_disturb_each_other() {
    conform(&[HostTools], |case| {
        case.file("home/project/.envrc", "");
        case.file("home/.npm/entry", "");
        let barrier = "touch ready$0; until [ $(ls ready* | wc -l) = 12 ]; do sleep 0.05; done";
        let script = format!("file=$(mktemp); echo $0 > $file; {barrier}; cat $file");
        let runs: Vec<_> = (0..12)
            .map(|n| {
                Background::start(case.line(&[]).args(["--", "sh", "-c", &script, &n.to_string()]))
            })
            .collect();
        for (n, run) in runs.into_iter().enumerate() {
            assert_eq!(run.finish().ok(), n.to_string());
        }
    });
}
