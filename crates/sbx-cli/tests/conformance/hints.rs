//! A failed command's user is told what was denied, and can grant it for next time.

use std::net::TcpListener;

use sbx_testkit::{Ran, Run, has_programs};

use crate::case::Need::{Distinct, HostTools, Kept, Mounts, OneShot};
use crate::case::{Case, Need, conform};

fn confined(needs: &[Need], test: impl Fn(&Case)) {
    conform(&[&[Kept("file_read"), HostTools], needs].concat(), test);
}

fn own_lines(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().filter(|line| line.starts_with("sbx: ")).collect()
}

#[test]
fn each_kind_of_denial_names_its_flag() {
    if !has_programs(&["curl", "unshare"]) {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    confined(&[], |case| {
        let data = case.file("home/data", "").display().to_string();
        case.set_env("DEPLOY_STAGE", "test");
        let nesting = if case.subject.engine == "landlock" { "native" } else { "--allow-nested" };
        let denied = [
            (format!("cat {data}"), format!("--read {data}")),
            ("curl -sS http://packages.invalid/".into(), "--allow-host".into()),
            (format!("curl -sS http://127.0.0.1:{port}/"), format!("--host-port {port}")),
            ("unshare -U true".into(), nesting.into()),
            ("set -u; echo $DEPLOY_STAGE; exit 1".into(), "-e DEPLOY_STAGE".into()),
        ];
        for (script, flag) in denied {
            let ran = case.run(&[], &format!("({script}) || exit 1")).fails();
            assert!(own_lines(&ran).iter().any(|line| line.contains(&flag)), "{ran:#?}");
        }
        if case.has_mounts() {
            case.run(&[], "touch x; chgrp 12345 x").fails().says("your own ids");
        }
    });
}

#[test]
fn a_failure_of_the_commands_own_gets_no_word_and_a_flood_gets_few() {
    confined(&[], |case| {
        case.host("cd; for n in $(seq 30); do touch data$n; done").ok();
        case.file("home/.npmrc", "_auth=dummy");
        let home = case.text("home");
        let quiet = [
            "cat ~/nowhere".into(),
            "echo 'expected status 200, got 403' >&2; false".into(),
            format!("echo 'see {home}/data1, line 401' >&2; false"),
            format!("cat {home}/data1; true"),
            "set -u; (echo $UNSET_ANYWHERE); false".into(),
        ];
        quiet
            .iter()
            .for_each(|script| assert_eq!(own_lines(&case.run(&[], script)), [""; 0], "{script}"));
        assert_eq!(own_lines(&case.run(&[], &format!("cat {home}/data{{1..30}}"))).len(), 4);
    });
}

#[test]
fn the_streams_keep_their_contents_and_order_wherever_they_go() {
    confined(&[], |case| {
        let script = format!(
            "for n in $(seq 500); do echo $n; echo $n >&2; done; cat {}",
            case.file("home/data", "").display()
        );
        for to in ["> log 2>&1", "2>&1 | cat > log"] {
            let expected = case.host("seq 500 | sed p").ok();
            case.host_shell(&[], &format!("sandbox -c '{script}' {to}")).run();
            let log = case.read("home/project/log");
            assert!(log.starts_with(&expected) && log.contains("--read"), "{to}: {log}");
        }
    });
}

#[test]
fn allow_yes_grants_only_the_hosts_that_sbx_saw() {
    confined(&[Mounts], |case| {
        let key = case.file("home/.ssh/id", "dummy-secret").display().to_string();
        let script = format!(
            "getent ahosts a.invalid; echo 'Could not resolve host: b.invalid' >&2; cat {key}"
        );
        case.run(&[], &script).fails().says("--allow-host a.invalid").says("careful");
        let allow = |line: &str| case.host(&format!("$SBX_TEST_BIN allow {line}"));
        assert!(allow("").ok().contains("careful"));
        assert!(allow("--yes").ok().starts_with("granted --allow-host a.invalid\ndenied reading"));
        assert_eq!(allow("--list").ok(), "project  allow_host  a.invalid");
        let plan = case.host("$SBX_TEST_BIN explain --json").json();
        assert_eq!(plan["network"]["allowed_hosts"], serde_json::json!(["a.invalid"]));
        case.run(&[], &format!("cat {key}")).fails();
    });
}

#[test]
fn a_grant_is_for_one_project_or_all_until_it_is_revoked() {
    confined(&[OneShot, Distinct], |case| {
        let read = format!("cat {}", case.file("home/data", "").display());
        let allow = |line: &str| case.host(&format!("$SBX_TEST_BIN allow {line}"));
        case.dir("home/other");
        let codes = || ["home/project", "home/other"].map(|dir| case.run_in(dir, &[], &read).code);
        for (line, expected) in [
            ("--read ../data", [0, 1]),
            ("--global --read ../data", [0, 0]),
            ("--global --revoke", [0, 1]),
            ("--revoke --read ~/data", [1, 1]),
        ] {
            allow(line).ok();
            assert_eq!(codes(), expected, "{line}");
        }
        allow("--revoke --read ~/data").exits(125).says("is not granted");
        allow("--write ~/.config").exits(125).says("state");
        allow("--timeout 5").exits(125).says("config set");
        allow("--read ~/data; rm ~/data").ok();
        case.run(&[], "true").ok();
        assert_eq!(case.host("ls -A").ok(), "");
    });
}

#[test]
fn work_that_goes_with_the_sandbox_is_refused_or_named() {
    confined(&[], |case| {
        let finish = |ran: Ran| match case.subject.is_instance {
            true => case.host("for it in i0 i1 i2; do $SBX_TEST_BIN stop $it || true; done").stderr,
            false => ran.stderr,
        };
        case.dir("home/src/app");
        for script in ["touch ../.out", "mkdir ~/out"] {
            let ran = case.run_in("home/src/app", &[], script);
            assert!(ran.code != 0 || finish(ran).contains("out\" was written outside"), "{script}");
        }
        let tools = "set -e; mkdir -p ~/.tool ~/go/pkg/mod; touch ~/.tool/x ~/.rc $TMPDIR/x";
        assert!(!finish(case.run(&[], tools).exits(0)).contains("written"));
    });
}

#[test]
fn npm_gives_up_at_once_without_a_network() {
    if has_programs(&["npm"]) {
        confined(&[Distinct], |case| {
            let script = "npm view --loglevel http --registry http://packages.invalid/ thing";
            let ran = case.run(&[], script).fails().says("--allow-host");
            assert!(!ran.stderr.contains("attempt 2"), "{ran:#?}");
        });
    }
}
