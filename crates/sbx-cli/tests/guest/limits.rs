//! Limits on cgroup v2. These also run without a user bus, and in a service.

use sbx_testkit::Run;

use crate::{engines, in_session, own_scene, run};

#[test]
#[ignore = "needs a guest"]
fn memory_is_limited_as_well_as_doctor_says() {
    let scene = own_scene();
    let report = in_session(scene.sbx(&["doctor", "--json"])).run().json();
    let has_cgroup = report["host"]["linux"]["cgroups"]["memory"]["mechanism"].is_string();
    let runtime = std::env::var_os("XDG_RUNTIME_DIR").map(std::path::PathBuf::from);
    assert!(has_cgroup || !runtime.is_some_and(|dir| dir.join("bus").exists()), "{report:#}");
    for engine in engines() {
        // Without a cgroup or a user namespace, nothing can count processes.
        let has_count = has_cgroup || engine != "landlock";
        let others: &[&str] = if has_count { &["--cpus=1", "--pids=512"] } else { &["--cpus=1"] };
        let fill = |mebibytes: u32| {
            let program = format!("b'x' * ({mebibytes} << 20)");
            let python = ["--json", "--memory=64m", "python3", "-Sc", &program];
            run(&scene, &engine, &[others, &python].concat())
        };
        let rating = fill(8).exits(0).json()["enforcement"]["memory"].to_string();
        assert_eq!(rating.contains("each process"), !has_cgroup, "{engine}: {rating}");
        let status = fill(128).fails().json()["status"].take();
        assert_eq!(status, if has_cgroup { "out_of_memory" } else { "exited" }, "{engine}");
    }
}
