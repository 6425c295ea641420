//! What is stopped, and how the user hears of it.

use sbx_testkit::{Ran, Run, Who, scene};

use crate::world::{ALL, TRANSPARENT, WEB, each};

/// The target and hint of each denial, every one of which must also be on stderr once.
#[track_caller]
fn denials(ran: &Ran) -> Vec<String> {
    let result = ran.json();
    let listed = result["denials"].as_array().unwrap().iter();
    let described = listed.filter(|denial| denial["inferred"] != true).map(|denial| {
        let [target, hint] = ["target", "hint"].map(|key| denial[key].as_str().unwrap());
        assert_eq!(ran.stderr.matches(&format!(" {target} (")).count(), 1, "{ran:#?}");
        format!("{target} {hint}")
    });
    let described: Vec<_> = described.collect();
    assert_eq!(ran.stderr.matches("sbx: denied").count(), described.len(), "{ran:#?}");
    described
}

#[test]
fn each_denial_is_told_once_and_its_hint_lifts_it() {
    each(ALL, &[], |world| {
        let pins = "--add-host other.test:127.0.0.1";
        let script = "for url in other.test other.test web.test:8080 127.0.0.1:7001; do
            curl -fsm 20 http://$url/hello || true; done";
        let ran = world.run(&format!("--json {WEB} {pins}"), script).exits(0);
        assert_eq!(ran.json()["stdout"], "");
        let expected =
            ["other.test:80 --allow-host other.test", "web.test:8080 --allow-host web.test:8080"];
        assert_eq!(denials(&ran), expected);

        let hints = "--allow-host other.test --allow-host web.test:8080";
        assert_eq!(
            world.run(&format!("{WEB} {pins} {hints}"), script).ok(),
            "hello\n".repeat(3).trim()
        );
    });
}

#[test]
fn an_exception_a_private_address_and_a_foreign_tls_name_are_denied() {
    each(ALL, &[], |world| {
        let flags = format!(
            "--json {WEB} --allow-host '*.wild.test' --deny-host bad.wild.test --allow-host inward.test \
             --add-host good.wild.test:127.0.0.1 --add-host bad.wild.test:127.0.0.1"
        );
        let script = "curl -fs http://good.wild.test/hello
            curl -fs http://bad.wild.test/hello || true
            curl -fs http://inward.test/hello || true
            curl -fsk --connect-to front.test:443:web.test:443 https://front.test/hello || true";
        let ran = world.run(&flags, script).exits(0);
        assert_eq!(ran.json()["stdout"], "hello\n");
        // Where sbx answers DNS, an exception is refused at the lookup.
        let port = if TRANSPARENT.contains(&world.engine) { "" } else { ":80" };
        let expected = [
            &format!("bad.wild.test{port} remove --deny-host bad.wild.test"),
            "inward.test:80 --add-host inward.test:127.0.0.1",
            "front.test:443 --allow-host front.test",
        ];
        assert_eq!(denials(&ran), expected);
    });
}

#[test]
fn a_host_that_is_down_is_a_warning() {
    each(ALL, &[], |world| {
        let flags = "--json --allow-host web.test:81 --add-host web.test:127.0.0.1";
        let ran = world.run(flags, "curl -fs http://web.test:81").fails();
        assert!(denials(&ran).is_empty());
        assert!(ran.json()["warnings"].to_string().contains("web.test:81"), "{ran:#?}");
        assert_eq!(ran.stderr.lines().filter(|line| line.contains("web.test:81")).count(), 1);
    });
}

#[test]
fn deny_host_or_add_host_alone_opens_nothing() {
    each(ALL, &[], |world| {
        for flag in ["--deny-host other.test", "--add-host web.test:127.0.0.1"] {
            let script = "curl -fs http://web.test/hello || curl -fs http://127.0.0.1/hello";
            let ran = world.run(&format!("--json {flag}"), script).fails();
            let level = if TRANSPARENT.contains(&world.engine) { "enforced" } else { "partial" };
            assert_eq!(ran.json()["enforcement"]["network"]["level"], level);
            if TRANSPARENT.contains(&world.engine) && flag.starts_with("--add-host") {
                assert_eq!(denials(&ran), ["web.test:80 --allow-host web.test"]);
            }
        }
    });
}

#[test]
fn what_cannot_be_filtered_is_refused() {
    let scene = scene!(Who::User);
    for flag in ["--allow-host=web.test", "--host-port=8080", "--publish=8080"] {
        for engine in ["container", "userns", "clean-env"] {
            let mut sbx = scene.sbx(&["run", "--engine", engine, flag, "touch", "ran"]);
            sbx.env("container", "podman").run().refuses(&[engine]);
        }
    }
    for flag in ["--allow-host=web.test", "--deny-host=web.test", "--add-host=web.test:127.0.0.1"] {
        scene.sbx(&["run", "--net", "host", flag, "touch", "ran"]).run().refuses(&["--net host"]);
    }
    assert!(!scene.project().join("ran").exists());
}
