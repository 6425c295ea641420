//! The report on a host where everything works.

use sbx_testkit::{Who, marker, processes_with, wait_until};

use crate::hosts::{assert_unusable, engine, host, plain};

#[test]
fn it_launches_each_engine_and_leaves_nothing() {
    for scene in Who::all().iter().filter_map(|&who| host(who)) {
        // Podman's client makes folders of its own.
        scene.script("outside/bin/podman", "#!/bin/sh\nexit 1");
        let ran = plain(&scene, "$BIN doctor --json").exits(0);
        let report = ran.json();
        assert_eq!((&report["version"], &report["auto"]), (&1.into(), &"native".into()));
        for name in ["native", "bwrap", "landlock", "userns", "clean-env"] {
            assert_eq!(engine(&report, name)["usable"], true, "{report:#}");
        }
        assert_eq!(engine(&report, "clean-env")["enforcement"]["file_read"]["level"], "none");
        assert_eq!(engine(&report, "landlock")["enforcement"]["protected_paths"]["level"], "none");
        let linux = &report["host"]["linux"];
        assert_eq!(linux["namespaces"]["user"], "present");
        assert!(linux["landlock_abi"].as_u64().unwrap() > 0);
        assert_eq!(linux["cgroups"].as_object().unwrap().len(), 3);
        let has_size = plain(&scene, "bwrap --help").ok().contains("--size ");
        assert_eq!(linux["bwrap"]["flags"]["size"], has_size);
        assert_eq!(ran.stderr, "");
        assert_eq!(plain(&scene, "find $TMPDIR $HOME -mindepth 1 -printf %f").ok(), "project");
    }
}

#[test]
fn it_works_from_anywhere_and_with_broken_settings() {
    let Some(scene) = host(Who::User) else { return };
    for file in ["home/.config/sbx/config.toml", "home/project/sbx.toml"] {
        scene.file(file, "not [toml");
    }
    plain(&scene, "$BIN run true").exits(125);
    for place in [".", "~", "/"] {
        let text = plain(&scene, &format!("cd {place}; SBX_ENGINE=nonsense $BIN doctor")).ok();
        assert!(
            text.contains("native      usable") && text.ends_with("auto picks native"),
            "{text}"
        );
    }
}

#[test]
fn it_runs_no_program_from_the_project() {
    let Some(scene) = host(Who::User) else { return };
    for name in ["bwrap", "docker"] {
        scene.script(format!("home/project/bin/{name}"), "#!/bin/sh\ntouch \"$0.ran\"");
    }
    let report = plain(&scene, "PATH=$PWD/bin:$PATH $BIN doctor --json").exits(0).json();
    assert_eq!(engine(&report, "bwrap")["usable"], true);
    assert_eq!(plain(&scene, "ls bin").ok(), "bwrap\ndocker");
}

#[test]
fn a_bwrap_that_hangs_is_reported_and_ended() {
    let Some(scene) = host(Who::User) else { return };
    let marker = marker();
    scene.script("outside/bin/bwrap", &format!("#!/bin/sh\nexec sleep {marker}"));
    let report = plain(&scene, "$BIN doctor --json").exits(0).json();
    assert_unusable(&report, "bwrap", "message", "did not answer");
    assert_eq!(report["auto"], "native");
    assert_eq!(processes_with(&marker), [0; 0]);
}

#[test]
fn a_run_gives_up_on_a_bwrap_that_hangs() {
    let Some(scene) = host(Who::User) else { return };
    let marker = marker();
    scene.script("outside/bin/bwrap", &format!("#!/bin/sh\nsleep {marker}; exit"));
    plain(&scene, "$BIN run --engine bwrap true").refuses(&["did not answer", "real bwrap"]);
    wait_until("the wrapper's child has gone", || processes_with(&marker).is_empty());
}
