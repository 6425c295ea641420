//! `sbx-exec` from a program with many threads, with the `sbx` program as its helper.

use std::io::{BufRead, BufReader, Write};

use sbx_exec::{Engine, ErrorKind, Policy, Sandbox, Status, Stdio};
use sbx_testkit::{Scene, Who, has_programs, marker, processes_with, scene, wait_until};

fn on_each_engine(test: impl Fn(&Scene, Sandbox)) {
    for engine in [Engine::Native, Engine::Bwrap]
        .into_iter()
        .filter(|engine| *engine == Engine::Native || has_programs(&["bwrap"]))
    {
        // The caller is this very process.
        let scene = scene!(*Who::all().last().unwrap());
        scene.file("home/project/.env", "dummy-secret");
        let policy = Policy::builder(scene.project())
            .engine(engine)
            .toolchains(false)
            .hide(scene.project().join(".env"));
        test(&scene, Sandbox::new(policy.build().unwrap()).unwrap().helper(scene.sbx_path()));
    }
}

#[test]
fn a_sandbox_outlives_the_thread_that_started_it() {
    on_each_engine(|_, sandbox| {
        let start = move || {
            sandbox.command("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
        };
        let mut child = std::thread::spawn(start).join().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        for word in ["still", "here"] {
            writeln!(child.stdin.as_ref().unwrap(), "{word}").unwrap();
            assert_eq!(lines.next().unwrap().unwrap(), word);
        }
        assert!(child.try_wait().unwrap().is_none());
        assert!(child.wait().unwrap().success());
    });
}

#[test]
fn many_threads_each_get_their_own_result() {
    on_each_engine(|_, sandbox| {
        std::thread::scope(|scope| {
            for number in 0..16 {
                let mut command = sandbox.script("echo $N; cat .env; exit $N");
                scope.spawn(move || {
                    let outcome = command.env("N", number.to_string()).output().unwrap();
                    assert_eq!(
                        (outcome.status(), outcome.stdout()),
                        (Status::Exited(number), format!("{number}\n").as_bytes())
                    );
                });
            }
        });
    });
}

#[test]
fn kill_ends_the_whole_tree() {
    on_each_engine(|_, sandbox| {
        let marker = marker();
        let mut child =
            sandbox.script(format!("setsid sleep {marker} & sleep {marker}; :")).spawn().unwrap();
        wait_until("both sleep", || processes_with(&marker).len() == 3);
        child.kill();
        assert_eq!(child.wait().unwrap().status(), Status::Signaled(9));
        assert_eq!(processes_with(&marker), [0; 0]);
    });
}

#[test]
fn a_script_of_a_megabyte_runs() {
    on_each_engine(|_, sandbox| {
        let script = format!(
            "{}echo $count $# $1",
            "count=$((count + 1)) # é padding padding padding\n".repeat(22_000)
        );
        assert!(script.len() > 1 << 20);
        assert_eq!(sandbox.script(script).output().unwrap().stdout(), b"22000 0\n");
    });
}

#[test]
fn a_guard_is_put_back_for_a_library_too() {
    on_each_engine(|scene, sandbox| {
        let script =
            "touch started; until [ -e go ] && ! cat .env; do sleep 0.01; done >/dev/null 2>&1";
        let mut child = sandbox.script(script).spawn().unwrap();
        wait_until("it has started", || scene.project().join("started").exists());
        scene.host("echo new > draft; mv draft .env; touch go").ok();
        assert!(child.wait().unwrap().warnings()[0].contains("was replaced"));
    });
}

#[test]
fn a_failure_is_an_error_and_never_an_exit_code() {
    on_each_engine(|scene, sandbox| {
        assert_eq!(
            sandbox.command("no-such-program").output().unwrap_err().kind(),
            ErrorKind::NotFound
        );
        assert_eq!(
            sandbox.command("echo").arg("a\0b").output().unwrap_err().kind(),
            ErrorKind::Invalid
        );
        for name in ["A=B", "A\0B", ""] {
            assert_eq!(
                Policy::builder(".").env(name, "x").build().unwrap_err().kind(),
                ErrorKind::Invalid
            );
        }
        let forbidden = Policy::builder(scene.project()).write("/").build().unwrap();
        assert_eq!(Sandbox::new(forbidden).unwrap_err().kind(), ErrorKind::Forbidden);
        let helperless = Sandbox::new(sandbox.policy().clone()).unwrap();
        assert!(helperless.command("true").output().unwrap_err().hint().contains("init()"));
    });
}
