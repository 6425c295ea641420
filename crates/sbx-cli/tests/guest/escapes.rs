//! What an older Landlock leaves open by itself.

use sbx_testkit::Run;

use crate::{engines, in_session, own_scene, run, told};

#[test]
#[ignore = "needs a guest"]
fn the_users_systemd_starts_nothing_for_the_command() {
    let scene = own_scene();
    let made = scene.path("outside/made");
    let start = format!("systemd-run --user --quiet --wait touch {}", made.display());
    let pass = format!("--env=XDG_RUNTIME_DIR={}", told("XDG_RUNTIME_DIR"));
    for engine in engines() {
        run(&scene, &engine, &[&pass, "-c", &start]).exits(1).says("Failed to connect");
        assert!(!made.exists(), "{engine}");
    }
    in_session(scene.command("sh")).args(["-c", &start]).run().ok();
    assert!(made.exists());
}

#[test]
#[ignore = "needs a guest"]
fn a_file_that_cannot_be_written_cannot_be_cut() {
    let scene = own_scene();
    let (file, grant) = (scene.text("outside/file"), scene.text("outside"));
    let cut = |engine: &str, flag: &str, call: &str| {
        scene.file("outside/file", "kept");
        let program = format!("import os; path = {file:?}; {call}");
        let ran = run(&scene, engine, &[flag, &grant, "python3", "-Sc", &program]);
        (ran.code, scene.read("outside/file"))
    };
    for engine in engines() {
        for call in ["os.truncate(path, 0)", "os.open(path, os.O_RDONLY | os.O_TRUNC)"] {
            assert_eq!(cut(&engine, "--read", call), (1, "kept".into()), "{engine}: {call}");
        }
        assert_eq!(cut(&engine, "--write", "open(path, 'w')"), (0, String::new()), "{engine}");
    }
}
