//! A mount whose server has died, or says nothing, neither stops nor stalls a start.

use sbx_testkit::{Ran, Run, Scene, Who, has_programs, scene, skip_privileged};

/// Mounts a FUSE file system that nobody serves at the first argument, and runs the rest.
const WITH_MOUNT: &str = r#"
import ctypes, os, subprocess, sys
state, at, *command = sys.argv[1:]
device = os.open("/dev/fuse", os.O_RDWR)
options = b"fd=%d,rootmode=40000,user_id=%d,group_id=%d" % (device, os.getuid(), os.getgid())
assert ctypes.CDLL(None).mount(b"gone", at.encode(), b"fuse", 6, options) == 0
if state == "dead": os.close(device)
sys.exit(subprocess.run(["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *command], timeout=60).returncode)
"#;

fn scene() -> Option<Scene> {
    if std::fs::File::options().write(true).open("/dev/fuse").is_err() {
        skip_privileged("/dev/fuse");
        return None;
    }
    has_programs(&["python3", "unshare", "setpriv"]).then(|| scene!(*Who::all().last().unwrap()))
}

fn run_with_mount(scene: &Scene, state: &str, at: &str, args: &[&str]) -> Ran {
    let mut command = scene.command("unshare");
    command.args(["-Um", "--map-current-user", "--keep-caps", "python3", "-c", WITH_MOUNT, state]);
    command.arg(scene.dir(at)).arg(scene.sbx_path()).args(args).run()
}

#[test]
fn one_that_the_command_does_not_use_is_left_alone() {
    let Some(scene) = scene() else { return };
    for state in ["dead", "silent"] {
        for at in ["home/share", "home/project/share", "home/.npm/a b/share"] {
            run_with_mount(&scene, state, at, &["run", "--", "true"]).ok();
        }
    }
    run_with_mount(&scene, "dead", "home/.npm", &["run", "--", "true"]).ok();
}

#[test]
fn a_start_that_waits_for_one_ends_at_the_timeout_and_names_it() {
    let Some(scene) = scene() else { return };
    for verb in [&["run", "-c", "true"][..], &["mcp"]] {
        let args = [verb, &["--timeout", "200ms"]].concat();
        run_with_mount(&scene, "silent", "home/.cargo", &args).refuses(&[".cargo", "umount"]);
    }
}
