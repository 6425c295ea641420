//! How an instance starts and ends.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sbx_testkit::{Background, Run, marker, processes_with, wait_until};

use crate::rig::{NAME, Rig, everywhere};

fn owner(rig: &Rig) -> i32 {
    rig.instances()[0]["pid"].as_i64().unwrap() as i32
}

#[test]
fn stop_leaves_nothing() {
    everywhere(|rig| {
        let marker = marker();
        rig.start(&[]);
        rig.exec(&format!("setsid sleep {marker} >&- 2>&- &")).ok();
        wait_until("it sleeps", || !processes_with(&marker).is_empty());
        rig.call(&["stop", NAME]).ok();
        assert!(processes_with(&marker).is_empty() && !rig.entry().exists());
        rig.exec("true").refuses(&["no instance named box", "sbx start box"]);
        rig.call(&["stop", NAME]).refuses(&["no instance named box"]);
    });
}

#[test]
fn a_dead_instance_is_noticed_and_cleaned_up() {
    everywhere(|rig| {
        let marker = marker();
        for (noticing, code) in
            [(&["exec", NAME, "true"][..], 125), (&["ps"], 0), (&["stop", NAME], 0)]
        {
            rig.start(&[]);
            rig.call(&["exec", "--detach", NAME, "sleep", &marker]).ok();
            kill(Pid::from_raw(owner(rig)), Signal::SIGKILL).unwrap();
            let is_free = || fs::File::open(rig.entry().join("lock")).unwrap().try_lock().is_ok();
            wait_until("all has gone", || processes_with(&marker).is_empty() && is_free());
            rig.call(noticing).exits(code);
            assert!(!rig.entry().exists());
        }
    });
}

#[test]
fn a_failed_start_gives_its_real_error() {
    let rig = Rig::new();
    rig.call(&["start", NAME, "--read", "/absent"]).refuses(&["/absent"]);
    rig.call(&["start", NAME, "--engine", "clean-env"]).refuses(&["cannot keep a sandbox up"]);
    rig.call(&["start", "../up"]).refuses(&["letters"]);
    assert!(!rig.entry().exists());
}

#[test]
fn of_racing_starts_one_wins() {
    let rig = Rig::new();
    let starts: Vec<_> =
        (0..6).map(|_| Background::start(&mut rig.sbx(&["start", NAME]))).collect();
    let lost: Vec<_> =
        starts.into_iter().map(Background::finish).filter(|ran| ran.code != 0).collect();
    assert_eq!(lost.len(), 5);
    lost.into_iter().for_each(|ran| drop(ran.refuses(&["already running"])));
    rig.exec("true").ok();
}

#[test]
fn the_idle_timeout_waits_for_a_running_command() {
    let rig = Rig::new();
    // On a slow machine the instance may end before the command reaches it.
    let outlasts = |seconds| {
        rig.start(&["--idle-timeout", &format!("{seconds}s")]);
        let ran = rig.exec(&format!("echo began; sleep {seconds}.5; echo done"));
        wait_until("it ends", || rig.instances().is_empty());
        Some(ran).filter(|ran| ran.stdout.starts_with("began"))
    };
    assert_eq!([1, 5, 25].into_iter().find_map(outlasts).unwrap().ok(), "began\ndone");
    assert!(!rig.entry().exists());
}

#[test]
fn the_owner_is_detached_small_and_asleep() {
    let (rig, secret) = (Rig::new(), marker());
    let mut shell = rig.command("sh");
    shell
        .env("SBX_HOME", rig.state())
        .args(["-c", r#"exec "$0" start box -e "TOKEN=$1" 7>left-open"#]);
    shell.arg(rig.sbx_path()).arg(&secret).run().ok();
    assert_eq!(rig.exec("echo $TOKEN").ok(), secret);
    assert!(processes_with(&secret).is_empty());

    let pid = owner(&rig);
    assert_eq!(nix::unistd::getsid(Some(Pid::from_raw(pid))), Ok(Pid::from_raw(pid)));
    let list = |name: &str| {
        fs::read_dir(format!("/proc/{pid}/{name}")).unwrap().flatten().map(|entry| entry.path())
    };
    assert!(!list("fd").flat_map(fs::read_link).any(|target| target.ends_with("left-open")));
    let number = |path, key: &str| -> u64 {
        let text = fs::read_to_string::<std::path::PathBuf>(path).unwrap_or_default();
        text.lines()
            .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok())
            .unwrap_or(0)
    };
    assert!((1..4096).contains(&number(format!("/proc/{pid}/status").into(), "RssAnon:")));
    let wakeups = || {
        list("task")
            .map(|task| number(task.join("status"), "voluntary_ctxt_switches:"))
            .sum::<u64>()
    };
    wait_until("it stays asleep", || {
        let before = wakeups();
        std::thread::sleep(std::time::Duration::from_millis(1100));
        wakeups() == before
    });
}

#[test]
fn stored_records_open_and_newer_ones_are_refused() {
    let rig = Rig::new();
    rig.start(&[]);
    let record = include_str!("../../../../fixtures/formats/instance-v1.json");
    rig.file(rig.entry().join("instance.json"), record);
    rig.file(
        rig.entry().join("jobs/4/job.json"),
        include_str!("../../../../fixtures/formats/instance-job-v1.json"),
    );
    let listed = &rig.instances()[0];
    assert_eq!(listed["project"], "/srv/app");
    assert_eq!(listed["detached"][0]["exit_code"], 2);
    rig.file(rig.entry().join("instance.json"), record.replace(r#""version":1"#, r#""version":2"#));
    rig.call(&["ps"]).refuses(&["version 2", "newer"]);
    rig.call(&["stop", NAME]).ok();
}

#[test]
fn stop_ends_a_suspended_instance() {
    let rig = Rig::new();
    rig.start(&[]);
    kill(Pid::from_raw(owner(&rig)), Signal::SIGSTOP).unwrap();
    rig.call(&["stop", NAME]).ok();
    assert!(!rig.entry().exists());
}

#[test]
fn an_instance_that_cannot_be_reached_ends_and_its_changes_stay() {
    let rig = Rig::new();
    rig.start(&["--cow"]);
    rig.exec("touch kept").ok();
    // The owner starts to end as soon as its socket is gone, and may write there meanwhile.
    let runtime = rig.state().join("run");
    wait_until("it is removed", || fs::remove_dir_all(&runtime).is_ok());
    wait_until("it lets go", || rig.sbx(&["apply"]).output().unwrap().status.success());
    assert!(rig.has("kept"));
}

#[test]
fn stop_kills_an_owner_that_never_answers() {
    const SILENT: &str = "import fcntl, signal, socket
lock = open('lock', 'w'); fcntl.flock(lock, fcntl.LOCK_EX)
server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()
open('ready', 'w'); signal.pause()";
    if !sbx_testkit::has_programs(&["python3"]) {
        return;
    }
    let rig = Rig::new();
    rig.command("mkdir").arg("-p").arg(rig.entry()).run().ok();
    let _owner =
        Background::start(rig.command("python3").args(["-c", SILENT]).current_dir(rig.entry()));
    wait_until("it listens", || rig.entry().join("ready").exists());
    assert!(rig.call(&["stop", NAME]).exits(0).stderr.contains("did not answer"));
    assert!(!rig.entry().exists());
}

#[test]
fn a_run_leaves_nothing_for_its_caller_to_reap() {
    // Adopts orphans, as process 1 of a container does.
    const PARENT: &str = "import ctypes, os, subprocess, sys
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
subprocess.run(sys.argv[1:], check=True)
try: print(os.waitpid(-1, os.WNOHANG))
except ChildProcessError: print('no child')";
    if !sbx_testkit::has_programs(&["python3"]) {
        return;
    }
    let rig = Rig::new();
    for options in
        [&[][..], &["--cow"], &["--allow-host", "example.test"], &["--engine", "landlock"]]
    {
        let mut parent = rig.command("python3");
        parent.args(["-c", PARENT]).arg(rig.sbx_path()).arg("run").args(options).arg("true");
        assert_eq!(parent.run().exits(0).stdout, "no child\n", "{options:?}");
    }
}
