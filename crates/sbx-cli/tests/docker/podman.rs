//! The podman engine, with its store in the scene.

use sbx_testkit::{Docker, Run, Who, has_programs, marker, processes_with, scene, skip_privileged};

#[test]
fn podman_runs_confines_caches_and_cleans_up() {
    if !Who::all().contains(&Who::Root) {
        return skip_privileged("root");
    }
    if !has_programs(&["podman", "runc", "catatonit", "busybox"]) {
        return;
    }
    let scene = scene!(Who::Root);
    let at = scene.text("outside");
    let storage =
        format!("[storage]\ndriver = 'vfs'\ngraphroot = '{at}/store'\nrunroot = '{at}/run'\n");
    // crun refuses a host that has both versions of cgroups.
    let engine = format!(
        "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']\n[network]\nnetwork_config_dir = '{at}/net'\n\
         [engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\ntmp_dir = '{at}/tmp'\nlock_type = 'file'\n"
    );
    let variables = [
        ("CONTAINERS_STORAGE_CONF", scene.file("storage.conf", storage)),
        ("CONTAINERS_CONF", scene.file("containers.conf", engine)),
    ];
    let podman =
        |args: &[&str]| scene.command("podman").envs(variables.clone()).args(args).run().ok();
    Docker::write_archive(&scene.path("image.tar"));
    podman(&["import", &scene.text("image.tar"), Docker::IMAGE]);

    scene.init_git();
    scene.file("home/project/.env", "dummy");
    let settings =
        format!("dockerfile_inline = 'FROM {}'\ncache_volumes = ['/cache']\n", Docker::IMAGE);
    scene.file("outside/sbx.toml", settings);
    let run = |args: &[&str]| {
        let mut command =
            scene.sbx(&["run", "--engine", "podman", "--config", &scene.text("outside/sbx.toml")]);
        command.envs(variables.clone()).args(args).run()
    };
    let script = "cat .env; touch README && echo wrote; echo kept > /cache/a; grep -c Test ~/.gitconfig; exit 125";
    let ran = run(&["--hide", ".env", "--protect", "README", "-c", script]).exits(125);
    assert_eq!(ran.stdout, "1\n", "{ran:#?}");
    assert_eq!(run(&["cat", "/cache/a"]).ok(), "kept");
    run(&["nowhere"]).exits(127).says("not found in the container");
    let marker = marker();
    run(&["--timeout", "2s", "-c", &format!("trap '' TERM; sleep {marker}")]).exits(124);
    assert_eq!(
        (podman(&["ps", "--all", "--quiet"]), processes_with(&marker)),
        (String::new(), vec![])
    );
}
