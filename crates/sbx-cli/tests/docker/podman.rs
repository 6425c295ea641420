//! The podman engine, with its store in the scene.

use sbx_testkit::{
    Docker, Podman, Run, SYSTEM_PATH, Scene, Who, find_program, has_programs, marker,
    processes_with, scene, skip,
};

/// A store that has the BusyBox image.
fn store(scene: &Scene) -> Option<Podman> {
    let podman = Podman::new(scene).filter(|_| has_programs(&["busybox"]))?;
    Docker::write_archive(&scene.path("image.tar"));
    podman.client(scene, &["import", &scene.text("image.tar"), Docker::IMAGE]).run().ok();
    Some(podman)
}

#[test]
fn a_docker_that_is_podman_is_treated_as_podman() {
    let scene = scene!(Who::Root);
    let Some(podman) = store(&scene) else { return };
    let Some(script) = std::env::var_os("SBX_TEST_PODMAN_DOCKER") else {
        return skip("SBX_TEST_PODMAN_DOCKER, the script of the podman-docker package");
    };
    for (index, target) in [script.into(), find_program("podman").unwrap()].iter().enumerate() {
        let bin = scene.dir(format!("outside/{index}"));
        std::os::unix::fs::symlink(target, bin.join("docker")).unwrap();
        let sbx = |args: &[&str]| {
            let path = format!("{}:{SYSTEM_PATH}", bin.display());
            scene.sbx(args).envs(podman.variables.clone()).env("PATH", path).run().exits(0)
        };
        let flags = ["--engine=docker", "--image", Docker::IMAGE];
        let ran = sbx(&[&["run"], &flags[..], &["-c", "touch ~/a && echo ran"]].concat());
        assert_eq!((&*ran.stdout, &*ran.stderr), ("ran\n", ""));
        let shown = sbx(&[&["explain", "--format=docker"], &flags[..]].concat()).stdout;
        assert!(shown.contains("podman run\n"), "{shown}");
        let report = sbx(&["doctor", "--json"]).json();
        let docker = report["engines"].as_array().unwrap().iter().find(|it| it["name"] == "docker");
        assert_eq!(docker.unwrap()["usable"], true, "{docker:#?}");
    }
}

#[test]
fn podman_runs_confines_caches_and_cleans_up() {
    let scene = scene!(Who::Root);
    let Some(podman) = store(&scene) else { return };
    scene.init_git();
    scene.file("home/project/.env", "dummy");
    let settings =
        format!("dockerfile_inline = 'FROM {}'\ncache_volumes = ['/cache']\n", Docker::IMAGE);
    scene.file("outside/sbx.toml", settings);
    let run = |args: &[&str]| {
        let mut command =
            scene.sbx(&["run", "--engine", "podman", "--config", &scene.text("outside/sbx.toml")]);
        command.envs(podman.variables.clone()).args(args).run()
    };
    let script = "cat .env; touch README && echo wrote; echo kept > /cache/a; grep -c Test ~/.gitconfig; exit 125";
    let ran = run(&["--hide", ".env", "--protect", "README", "-c", script]).exits(125);
    assert_eq!(ran.stdout, "1\n", "{ran:#?}");
    assert_eq!(run(&["cat", "/cache/a"]).ok(), "kept");
    run(&["nowhere"]).exits(127).says("not found in the container");
    let marker = marker();
    run(&["--timeout", "2s", "-c", &format!("trap '' TERM; sleep {marker}")]).exits(124);
    assert_eq!(
        (podman.client(&scene, &["ps", "--all", "--quiet"]).run().ok(), processes_with(&marker)),
        (String::new(), vec![])
    );
}
