//! One container for many commands, through the library.

use std::path::Path;
use std::time::Duration;

use sbx_exec::{Instance, Sandbox, Status, Stdio};
use sbx_policy::{Engine, ErrorKind, Policy};
use sbx_testkit::{Background, Docker, Who, marker, processes_with, wait_until};

/// The library reads the process's own variables, so `body` runs in a copy of this test.
fn with_instance(body: impl FnOnce(&Instance)) {
    if let Some(helper) = std::env::var_os("SBX_TEST_HELPER") {
        let policy =
            Policy::builder(".").engine(Engine::Docker).image(Docker::IMAGE).build().unwrap();
        return body(&Sandbox::new(policy).unwrap().helper(helper).start().unwrap());
    }
    let dock = dock!(Who::User);
    let mut copy = dock.command(dock.install(&std::env::current_exe().unwrap()));
    copy.args(["--exact", std::thread::current().name().unwrap()]);
    copy.env("SBX_TEST_HELPER", dock.sbx_path()).env("DOCKER_HOST", dock.docker.host());
    let ran = Background::start(&mut copy).finish();
    if dock.project().join("killed").exists() {
        ran.exits(-9);
        wait_until("the container has gone", || !dock.has_leftovers());
    } else {
        assert!(ran.ok().contains("1 passed") && !dock.has_leftovers());
    }
}

fn wait_for(name: &str) {
    wait_until(name, || Path::new(name).exists());
}

#[test]
fn commands_share_a_container_and_have_their_own_results() {
    with_instance(|instance| {
        let first =
            instance.script("echo $A > /tmp/kept; exit 125").env("A", "b").output().unwrap();
        assert_eq!(first.status(), Status::Exited(125));
        let script =
            "cat /tmp/kept; echo ${A-unset}; grep -E 'CapBnd|NoNewPrivs' /proc/self/status";
        let second = instance.script(script).output().unwrap();
        assert_eq!(second.stdout(), b"b\nunset\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n");
        assert_eq!(instance.command("nowhere").output().unwrap_err().kind(), ErrorKind::NotFound);
        instance.stop().unwrap();
        instance.command("true").output().unwrap_err();
    });
}

#[test]
fn a_timeout_or_signal_ends_one_tree_and_no_other() {
    with_instance(|instance| {
        let (spared, doomed) = (marker(), marker());
        instance.script(format!("sleep {spared} > /dev/null 2>&1 & exit 1")).output().unwrap();
        let mut trapping = instance.script("trap 'exit 7' TERM; touch up; sleep 100");
        let mut trapping = trapping.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_for("up");

        let tree = format!(
            "trap '' TERM; (setsid sleep {doomed} &); (env -i sleep {doomed} &)
             setsid env -i sleep {doomed} & touch began; sleep {doomed}"
        );
        // On a slow machine the timeout may come before the tree is up.
        assert!([1, 5, 25].map(Duration::from_secs).into_iter().any(|timeout| {
            let late = instance.script(&tree).timeout(timeout).output().unwrap();
            assert_eq!(late.status(), Status::TimedOut);
            Path::new("began").exists()
        }));
        wait_until("the tree has gone", || processes_with(&doomed).is_empty());
        assert_eq!(processes_with(&spared).len(), 1);

        trapping.terminate();
        assert_eq!(trapping.wait().unwrap().status(), Status::Exited(7));
    });
}

#[test]
fn an_instance_ends_with_its_owner() {
    with_instance(|instance| {
        let _busy = instance.script("touch killed; sleep 100").spawn().unwrap();
        wait_for("killed");
        nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
    });
}
