//! `--memory`, `--cpus`, `--pids` and `--max-file-size`. Every load ends by itself.

use std::fs;

use sbx_testkit::{Background, Ran, Run, marker, processes_with, wait_until};

use crate::cgroups::{Subtree, with_cgroups, without_cgroups};

const ALL_LIMITS: [&str; 3] = ["--memory=64m", "--cpus=0.5", "--pids=32"];

const FILL_MEMORY: &str = "import sys; data = b'x' * (int(sys.argv[1]) << 20)";

const COUNT_FORKS: &str = "
import os, signal
made = 0
try:
    while made < 40:
        os.fork() or signal.pause()
        made += 1
except BlockingIOError:
    pass
print(made)";

fn level(ran: &Ran, limit: &str) -> serde_json::Value {
    ran.json()["enforcement"][limit]["level"].clone()
}

#[test]
fn running_out_of_memory_has_its_own_status() {
    with_cgroups(&[], |subtree, engine| {
        let fill = |size| {
            let args = ["--json", "--memory=64m", "python3", "-c", FILL_MEMORY, size];
            subtree.run(engine, &args).run()
        };
        let within = fill("20").exits(0);
        // On landlock, init makes the sockets.
        let expected = if engine == "landlock" { "partial" } else { "enforced" };
        assert_eq!(level(&within, "memory"), expected);
        let peak = within.json()["usage"]["peak_memory_bytes"].as_u64().unwrap();
        assert!((20 << 20..=64 << 20).contains(&peak), "{within:#?}");
        assert_eq!(fill("128").exits(137).json()["status"], "out_of_memory");

        let killed = subtree.run(engine, &["--json", "--memory=64m", "-c", "kill -9 $$"]).run();
        assert_eq!(killed.json()["status"], "signaled");
    });
}

#[test]
fn without_a_cgroup_memory_is_limited_for_each_process() {
    without_cgroups(&[], |subtree, engine| {
        let args = ["--json", "--memory=64m", "python3", "-c", FILL_MEMORY];
        let within = subtree.run(engine, &args).arg("20").run().exits(0).says("memory is partial");
        assert!(within.json()["usage"]["peak_memory_bytes"].as_u64().unwrap() >= 20 << 20);
        let over = subtree.run(engine, &args).arg("128").run().fails();
        assert!(over.json()["stderr"].to_string().contains("MemoryError"));
        subtree.run(engine, &["--strict", "--memory=64m", "true"]).run().refuses(&["--waive"]);
    });
}

#[test]
fn node_and_java_start_in_512_mib() {
    let start = |subtree: &Subtree, engine: &str| {
        subtree.scene.file(
            "home/project/Hi.java",
            "class Hi { public static void main(String[] a) { System.out.println(2); } }",
        );
        subtree.scene.host("test -f Hi.class || javac -J-XX:TieredStopAtLevel=1 Hi.java").ok();
        let ran = subtree.run(engine, &["--memory=512m", "-c", "node -p 1 && java Hi"]).run();
        assert_eq!(ran.ok(), "1\n2");
    };
    with_cgroups(&["node", "java", "javac"], start);
    without_cgroups(&["node", "java", "javac"], start);
}

#[test]
fn without_a_cgroup_java_sizes_its_heap_by_the_limit() {
    without_cgroups(&["java"], |subtree, engine| {
        let args = ["--memory=512m", "--env=JAVA_TOOL_OPTIONS=-XX:+PrintCommandLineFlags"];
        let flags = subtree.run(engine, &args).args(["java", "-version"]).run().ok();
        assert!(flags.contains("-XX:InitialHeapSize=8388608 "), "{flags}");
    });
}

#[test]
fn the_process_count_is_exact() {
    let count = |subtree: &Subtree, engine: &str| {
        subtree.run(engine, &["--json", "--pids=10", "python3", "-c", COUNT_FORKS]).run()
    };
    with_cgroups(&[], |subtree, engine| {
        let ran = count(subtree, engine).exits(0);
        assert_eq!([&level(&ran, "pids"), &ran.json()["stdout"]], ["enforced", "9\n"]);
    });
    without_cgroups(&[], |subtree, engine| match (engine, count(subtree, engine)) {
        ("landlock", ran) => drop(ran.refuses(&["--waive pids"])),
        (_, ran) => {
            assert_eq!([&level(&ran, "pids"), &ran.json()["stdout"]], ["partial", "9\n"]);
            // The count shows that this kernel does not have that gap.
            assert!(!ran.stderr.contains("Linux 5.14"), "{ran:#?}");
        }
    });
}

#[test]
fn cpu_time_is_rationed_and_counted() {
    with_cgroups(&[], |subtree, engine| {
        let spin = "import time\nwhile time.process_time() < 0.1: pass";
        let ran = subtree.run(engine, &["--json", "--cpus=0.2", "python3", "-c", spin]).run();
        assert_eq!(level(&ran, "cpus"), "enforced");
        let result = ran.exits(0).json();
        let [used, passed] =
            [&result["usage"]["cpu_ms"], &result["duration_ms"]].map(|ms| ms.as_f64().unwrap());
        // A busy machine only widens the margin.
        assert!(used >= 90.0 && passed > 2.0 * used, "{result}");
    });
    without_cgroups(&[], |subtree, engine| {
        let ran = subtree.run(engine, &["--cpus=0.5", "nproc"]).run();
        assert_eq!(ran.says("cpus is partial").ok(), "1");
    });
}

#[test]
fn no_file_grows_past_the_limit() {
    with_cgroups(&[], |subtree, engine| {
        let script = "ulimit -f unlimited; head -c 2M /dev/zero > big";
        subtree.run(engine, &["--max-file-size=1m", "-c", script]).run().fails();
        assert_eq!(subtree.scene.read("home/project/big").len(), 1 << 20);
    });
}

#[test]
fn a_later_run_collects_the_groups_of_a_killed_one() {
    with_cgroups(&[], |subtree, engine| {
        let (marker, started) = (marker(), subtree.scene.project().join(engine));
        let script = format!("touch {engine}; sleep {marker}");
        let mut sbx = Background::start(subtree.run(engine, &ALL_LIMITS).args(["-c", &script]));
        wait_until("the command runs", || started.exists());
        sbx.signal("SIGKILL");
        sbx.finish();
        wait_until("the command is gone", || processes_with(&marker).is_empty());
        assert!(!subtree.children().is_empty());
        // Init may still be tearing its namespaces down.
        wait_until("a run has collected them", || {
            subtree.run(engine, &ALL_LIMITS).arg("true").run().ok();
            subtree.children().is_empty()
        });
    });
}

#[test]
fn the_command_cannot_leave_its_group_or_change_it() {
    with_cgroups(&["unshare"], |subtree, engine| {
        let script = r#"touch ready; until test -f groups; do sleep 0.05; done
            for group in $(cat groups); do
                echo 0 > $group/../tasks && echo left
                test -f $group/pids.max && echo max > $group/pids.max && echo raised
            done; unshare -rmC true && echo nested; rm ready groups"#;
        let mut command = subtree.run(engine, &["--pids=32", "--read=/sys", "-c", script]);
        let (sbx, project) = (Background::start(&mut command), subtree.scene.project());
        wait_until("the command runs", || project.join("ready").exists());
        let groups: String =
            subtree.children().iter().map(|group| format!("{}\n", group.display())).collect();
        fs::rename(subtree.scene.file("outside/groups", groups), project.join("groups")).unwrap();
        assert_eq!(sbx.finish().says("tasks").ok(), "");

        let nested = subtree.run(engine, &["--json", "--pids=32", "--allow-nested", "true"]).run();
        match engine {
            "landlock" => drop(nested.refuses(&["--allow-nested"])),
            _ => assert_eq!(level(&nested.exits(0).says("--allow-nested"), "pids"), "partial"),
        }
    });
}
