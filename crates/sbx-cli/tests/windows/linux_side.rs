//! The far side of the wsl engine: the real probe and the real sbx, on what `wsl.exe` is given.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sbx_policy::{Network, Policy, Workdir};
use sbx_testkit::{Background, Run as _, Scene, Who, scene, wait_until};
use sbx_wsl::{Distribution, Program, Run};

crate::cases![the_linux_sbx_keeps_a_policy_from_windows, the_stopper_ends_the_linux_sbx];

/// What `wsl.exe` does with its arguments.
fn wsl(scene: &Scene, args: &[impl AsRef<str>]) -> Command {
    let args: Vec<_> = args.iter().map(AsRef::as_ref).collect();
    let after = |flag| args.iter().position(|arg| *arg == flag).unwrap() + 1;
    let mut command = scene.command(args[after("--exec")]);
    command.args(&args[after("--exec") + 1..]).current_dir(args[after("--cd")]);
    let sbx = scene.sbx_path().parent().unwrap().display();
    let (bin, windows) = (scene.text("bin"), scene.text("mnt/c/Windows"));
    command.env("PATH", format!("{sbx}:{bin}:/usr/bin:/bin:{windows}"));
    command.env("WSL_DISTRO_NAME", "Test");
    command
}

fn probe(scene: &Scene) -> Distribution {
    scene.dir("mnt/c/state");
    scene.script("bin/wslpath", &format!("#!/bin/sh\necho {}/\n", scene.text("mnt/c")));
    let answer = wsl(scene, Distribution::PROBE).run().ok();
    Distribution::from_probe(&answer, "").unwrap()
}

fn run_of(script: &str) -> Run<'static> {
    let [project, report, pid] = [r"C:\app", r"C:\state\result", r"C:\state\pid"].map(Path::new);
    Run::new(project, Program::Script(script.into()), report, pid)
}

fn the_linux_sbx_keeps_a_policy_from_windows() {
    let scene = scene!(Who::User);
    for name in ["app/conf/key", "app/a.pem", "data/table", "Windows/cmd.exe"] {
        scene.file(format!("mnt/c/{name}"), format!("{name}\n"));
    }
    let policy = Policy::builder(r"C:\app")
        .workdir(Workdir::At("/work".into()))
        .hide(r"conf\key")
        .hide_glob("*.pem")
        .bind(r"C:\data", "/data")
        .network(Network::Off)
        .read_only(true)
        .timeout(Duration::from_millis(90_500))
        .max_output(4096);
    let windows = scene.text("mnt/c/Windows");
    let script = format!(
        r#"cat conf/key a.pem {windows}/cmd.exe /data/table; touch new; echo "$PWD|$SBX_ENGINE|$DATA|${{EMPTY-unset}}""#
    );
    let mut run = run_of(&script);
    run.captures = true;
    let variables = [("SBX_ENGINE", "no such"), ("DATA", r"C:\data"), ("EMPTY", "")];
    run.variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let invocation = run.render(&policy.build().unwrap(), &probe(&scene)).unwrap();

    wsl(&scene, &invocation.args).envs(invocation.variables).run().ok();
    let result: serde_json::Value =
        serde_json::from_str(&scene.read("mnt/c/state/result")).unwrap();
    assert_eq!(
        result["stdout"],
        format!("data/table\n/work|no such|{}|\n", scene.text("mnt/c/data"))
    );
    assert_eq!(result["enforcement"]["timeout"]["level"], "enforced");
    assert!(!scene.path("mnt/c/app/new").exists());
}

fn the_stopper_ends_the_linux_sbx() {
    let scene = scene!(Who::User);
    scene.dir("mnt/c/app");
    let policy = Policy::builder(r"C:\app").build().unwrap();
    let invocation = run_of("touch up; exec sleep 100").render(&policy, &probe(&scene)).unwrap();
    let running = Background::start(&mut wsl(&scene, &invocation.args));
    wait_until("the command runs", || scene.path("mnt/c/app/up").exists());
    wsl(&scene, &invocation.stop_args).run().ok();
    running.finish().exits(143);
    assert!(scene.read("mnt/c/state/result").contains(r#""signal":15"#));
}
