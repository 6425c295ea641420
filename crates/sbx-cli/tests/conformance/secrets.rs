//! A secret that has a host. The tests of the network show where it goes.

use sbx_testkit::Run;

use crate::case::Need::{Distinct, OneShot};
use crate::case::{Case, conform};

const SECRET: &str = "sk-dummy0123456789";
const KEPT_OUTSIDE: &[&str] = &["--secret", "KEY=env:SOURCE", "--secret-host", "KEY=api.test"];

/// Exits with 42 unless it finds the secret, which it does not hold itself.
const SEARCH: &str = r#"found() { grep -aqs 'sk-dumm[y]0123456789' "$@"; }
    env | found || found /proc/[0-9]*/environ /proc/[0-9]*/cmdline || found -r . ~ "$TMPDIR" /run/sbx || exit 42"#;

fn keeps_secrets(case: &Case) -> bool {
    ["enforced", "partial"]
        .iter()
        .any(|level| case.report(KEPT_OUTSIDE)["secrets"]["level"] == *level)
}

#[test]
fn the_value_is_nowhere_inside_and_in_nothing_that_sbx_prints() {
    conform(&[], |case| {
        case.set_env("SOURCE", SECRET);
        case.set_env("COPY", format!("a {SECRET} b"));
        if !keeps_secrets(case) {
            case.run(KEPT_OUTSIDE, "touch ran").exits(125);
            return assert!(!case.project().join("ran").exists());
        }
        case.run(&KEPT_OUTSIDE[..2], SEARCH).ok();
        let flags = [KEPT_OUTSIDE, &["--pass-env", "*"]].concat();
        let script =
            format!("echo $KEY; grep -r PRIVATE.KEY ${{SSL_CERT_FILE%/*}} && exit; {SEARCH}");
        let ran = case.line(&flags).args(["--json", "-c", &script]).run().exits(42);
        assert!(!format!("{ran:?}").contains(SECRET), "{ran:#?}");
        let stand_in = ran.json()["stdout"].as_str().unwrap().trim().to_owned();
        assert!(stand_in.starts_with("sk-") && stand_in.len() == SECRET.len(), "{stand_in}");
        assert_ne!(case.run(KEPT_OUTSIDE, "echo $KEY").ok(), stand_in);
    });
}

#[test]
fn its_file_is_hidden_or_the_run_is_refused() {
    conform(&[Distinct, OneShot], |case| {
        if !keeps_secrets(case) {
            return;
        }
        let from = |file: &str| {
            let source = format!("KEY=file:{}", case.file(file, SECRET).display());
            case.run(&["--secret", &source, "--secret-host", "KEY=api.test"], SEARCH)
        };
        assert!(!from("outside/key").exits(42).stderr.contains("secrets is"));
        let ran = from("home/project/key");
        _ = if case.meets(&[crate::case::Need::Guards]) {
            ran.exits(42).says("secrets is partial (a new version")
        } else {
            ran.refuses(&["protected_paths"])
        };
    });
}

#[test]
fn a_value_that_cannot_stay_outside_is_refused_and_not_repeated() {
    conform(&[Distinct, OneShot], |case| {
        if !keeps_secrets(case) {
            return;
        }
        for (value, cause) in [("hunter2", "8 bytes"), ("hunter2\nhunter2", "line break")] {
            case.set_env("SOURCE", value);
            assert!(!case.run(KEPT_OUTSIDE, "true").refuses(&[cause]).stderr.contains("hunter2"));
        }
        let in_the_open = ["-e", "KEY=hunter2-hunter2", "--secret-host", "KEY=api.test"];
        assert!(!case.run(&in_the_open, "true").refuses(&["--secret"]).stderr.contains("hunter2"));
    });
}
