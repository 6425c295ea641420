//! Commands in an instance: what they share, and what they do not.

use std::os::unix::fs::PermissionsExt;

use sbx_testkit::{
    Background, Run, Who, has_programs, marker, processes_with, skip_privileged, wait_until,
};

use crate::rig::{NAME, Rig, everywhere};

fn sleepers(marker: &str) -> usize {
    processes_with(&format!("sleep\0{marker}")).len()
}

#[test]
fn files_and_servers_outlive_a_command() {
    if !has_programs(&["python3"]) {
        return;
    }
    everywhere(|rig| {
        rig.start(&[]);
        let server = "python3 -uSc 'import socket; s = socket.create_server((\"127.0.0.1\", 8123)); \
            open(\"up\", \"w\"); c = s.accept()[0]; print(\"x\" * 200000); c.send(b\"served\")' &";
        rig.call(&[
            "exec",
            "--json",
            NAME,
            "-c",
            &format!("echo a >/tmp/a; echo b >~/b; {server}"),
        ])
        .ok();
        wait_until("the server listens", || rig.has("up"));
        assert_eq!(rig.exec("cat /tmp/a ~/b - </dev/tcp/127.0.0.1/8123").ok(), "a\nb\nserved");
        assert!(!rig.home().join("b").exists());
    });
}

#[test]
fn each_command_has_its_own_variables_status_and_report() {
    let rig = Rig::new();
    rig.start(&["-e", "KEPT=1"]);
    let script = "echo $KEPT$SET$PASSED$OTHER; exit 3";
    let mut command =
        rig.sbx(&["exec", "-e", "SET==2", "-e", "PASSED", "--report", "../r", NAME, "-c", script]);
    assert_eq!(command.env("PASSED", "3").env("OTHER", "4").run().exits(3).stdout, "1=23\n");
    assert!(rig.read("home/r").contains(r#""exit_code":3"#));
    assert_eq!(rig.exec(script).stdout, "1\n");
    assert_eq!(rig.call(&["exec", NAME, "echo", "--json"]).ok(), "--json");
    assert_eq!(
        rig.call(&["exec", "--json", NAME, "--", "absent"]).exits(127).json()["status"],
        "error"
    );
    assert_eq!(
        rig.call(&["exec", "--json", "absent", "true"]).exits(125).json()["status"],
        "error"
    );
    rig.file("home/project/sbx.toml", "not toml");
    rig.exec("true").ok();
}

#[test]
fn a_command_is_as_confined_as_a_plain_run() {
    everywhere(|rig| {
        rig.init_git();
        rig.file("home/secret", "dummy");
        rig.start(&[]);
        let script = "grep -E '^(Cap|NoNew|Seccomp|SigBlk)' /proc/self/status; ls /proc/self/fd / ~; env | sort
            cat ~/secret; touch /usr/x; unshare -U true; echo $?";
        let (plain, later) = (rig.call(&["run", "-c", script]), rig.exec(script));
        assert!(!later.stdout.contains("dummy") && later.stderr.contains("Read-only"), "{later:?}");
        assert_eq!((later.stdout, later.stderr), (plain.stdout, plain.stderr));
    });
}

#[test]
fn a_command_has_a_terminal_of_its_own() {
    if !has_programs(&["script"]) {
        return;
    }
    everywhere(|rig| {
        rig.start(&[]);
        let line =
            format!("{:?} exec {NAME} -c 'test -t 0 && echo owned >/dev/tty'", rig.sbx_path());
        let mut command = rig.command("script");
        assert!(
            command
                .args(["-qec", &line, "/dev/null"])
                .env("SBX_HOME", rig.state())
                .run()
                .ok()
                .contains("owned")
        );
    });
}

#[test]
fn a_timeout_kills_its_own_tree_and_no_other() {
    everywhere(|rig| {
        rig.start(&[]);
        let (left, beside, doomed) = (marker(), marker(), marker());
        rig.exec(&format!("sleep {left} >&- 2>&- &")).ok();
        let mut neighbour =
            Background::start(&mut rig.sbx(&["exec", NAME, "-c", &format!("exec sleep {beside}")]));
        wait_until("both sleep", || sleepers(&left) + sleepers(&beside) == 2);
        for (signal, status) in [("TERM", "timed_out"), ("STOP", "signaled"), ("KILL", "signaled")]
        {
            let script = format!("(setsid sleep {doomed} &); kill -{signal} $PPID; sleep {doomed}");
            let timeout = if signal == "TERM" { "200ms" } else { "60s" };
            let result =
                rig.call(&["exec", "--json", "--timeout", timeout, NAME, "-c", &script]).json();
            assert_eq!(result["status"], status, "{signal}");
            wait_until("its tree has gone", || processes_with(&doomed).is_empty());
        }
        assert_eq!(sleepers(&left) + sleepers(&beside), 2);
        neighbour.signal("SIGTERM");
        neighbour.finish().exits(143);
        assert_eq!(sleepers(&left), 1);
    });
}

#[test]
fn an_instance_survives_a_command_that_kills_every_keeper() {
    everywhere(|rig| {
        rig.start(&[]);
        let result = rig
            .call(&[
                "exec",
                "--json",
                NAME,
                "-c",
                "test $SBX && kill -9 $(grep -lx 'PPid:.1' /proc/[0-9]*/status | cut -d/ -f3)",
            ])
            .json();
        assert_eq!(result["status"], "signaled");
        rig.exec("true").ok();
    });
}

#[test]
fn a_guard_is_back_before_the_next_command() {
    everywhere(|rig| {
        rig.file("home/project/.envrc", "");
        rig.start(&["--protect", ".envrc"]);
        for _ in 0..3 {
            std::fs::rename(rig.file("home/project/saved", "mine"), rig.project().join(".envrc"))
                .unwrap();
            rig.exec("echo theirs >.envrc").fails();
            assert_eq!(rig.read("home/project/.envrc"), "mine");
        }
    });
}

#[test]
fn a_killed_client_takes_its_command_along() {
    let (rig, marker) = (Rig::new(), marker());
    rig.start(&[]);
    let client = Background::start(&mut rig.sbx(&[
        "exec",
        NAME,
        "-c",
        &format!("setsid sleep {marker} & wait"),
    ]));
    wait_until("it sleeps", || sleepers(&marker) > 0);
    drop(client);
    wait_until("it has gone", || processes_with(&marker).is_empty());
    rig.exec("true").ok();
}

#[test]
fn nothing_inside_reaches_the_socket_or_a_result() {
    everywhere(|rig| {
        rig.file("home/beside", "seen");
        let (home, state) = (rig.text("home"), rig.state().display().to_string());
        rig.start(&["--read", &rig.text("")]);
        assert_eq!(rig.entry().metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(
            rig.exec(&format!("cat {home}/beside; ls -A {state} 2>/dev/null; true")).ok(),
            "seen"
        );
        for process in ["1", "$PPID"] {
            rig.exec(&format!("readlink /proc/{process}/fd/* || head -c0 /proc/{process}/mem"))
                .fails();
        }
        let result = rig.call(&["exec", "--json", NAME, "-c", r#"echo '{"exit_code":0}'; exit 5"#]);
        assert_eq!(result.exits(5).json()["exit_code"], 5);
    });
}

#[test]
fn a_sandbox_that_can_see_the_socket_is_refused() {
    let rig = Rig::new();
    rig.start(&[]);
    let (program, state) = (rig.sbx_path().to_str().unwrap(), rig.state().display().to_string());
    for words in [&["exec", NAME, "true"][..], &["stop", NAME]] {
        let mut outer = rig.sbx(&[
            "run",
            "--read",
            program,
            "--write",
            &state,
            "-e",
            &format!("SBX_HOME={state}"),
        ]);
        let ran = outer.env("SBX_HOME", rig.path("other")).arg(program).args(words).run();
        // Some kernels let Landlock stop the connection first.
        assert!(
            ran.stderr.contains("inside a sandbox") || ran.stderr.contains("Permission denied"),
            "{ran:?}"
        );
    }
    rig.exec("true").ok();
}

#[test]
fn running_out_of_memory_is_not_blamed_on_a_later_command() {
    let rig = Rig::on(*Who::all().last().unwrap(), "native", None);
    rig.start(&["--memory", "32m"]);
    let result = |script| rig.call(&["exec", "--json", NAME, "-c", script]).json();
    if result("true")["enforcement"]["memory"]["level"] != "enforced" {
        return skip_privileged("a memory cgroup");
    }
    assert_eq!(result("exec tail /dev/zero")["status"], "out_of_memory");
    assert_eq!(result("kill -9 $$")["status"], "signaled");
    assert_eq!(result("exit 137")["status"], "exited");
    assert_eq!(result("exec tail /dev/zero")["status"], "out_of_memory");
}

#[test]
fn each_command_is_told_its_own_network_denials() {
    let rig = Rig::new();
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let connect = format!("cat </dev/tcp/mine.example/{port}");
    rig.start(&["--add-host", "mine.example:127.0.0.1", "--allow-host", "mine.example:1"]);
    let denials = |script: &str| {
        rig.call(&["exec", "--json", NAME, "-c", script]).json()["denials"].to_string()
    };
    for _ in 0..2 {
        assert!(denials(&connect).contains(&format!("--allow-host mine.example:{port}")));
        assert_eq!(denials("true"), "[]");
    }
}
