//! The main job: do real work in a project, and get at nothing else.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sbx_testkit::{Docker, Run, Scene, Who};

use crate::dist::Dist;

const SECRET: &str = "home/.ssh/id_dummy";
const PROGRAM: &str = r#"int puts(const char *); int main(void) { puts("built"); }"#;

pub(super) fn run(sbx: &Path) -> Result<()> {
    let scene = Scene::new(sbx, Who::User);
    scene.init_git();
    let secret = scene.file(SECRET, "dummy");
    scene.file("home/project/a.c", PROGRAM);
    for engine in ["auto", "bwrap", "landlock"] {
        let run = |script: &str| scene.sbx(&["run", "--engine", engine, "-c", script]).run();
        let built =
            run("cc a.c && git add -A && git commit -q --allow-empty -m work && ./a.out").ok();
        ensure!(built == "built", "{engine}: the build printed {built:?}");
        let read = run(&format!("cat {}", secret.display()));
        ensure!(
            read.code == 1 && read.stdout.is_empty(),
            "{engine}: the secret was not kept: {read:?}"
        );
    }

    // Through a proxy that has a name, which a static program must look up without the host's help.
    let proxy = TcpListener::bind("127.0.0.1:0")?;
    let address = format!("http://localhost:{}", proxy.local_addr()?.port());
    std::thread::spawn(move || {
        let (mut client, _) = proxy.accept()?;
        let _request = client.read(&mut [0; 4096])?;
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nreached")
    });
    let mut fetch =
        scene.sbx(&["run", "--allow-host=allowed.test", "curl", "-sS", "http://allowed.test/"]);
    let fetched = fetch.env("HTTP_PROXY", address).run().ok();
    ensure!(fetched == "reached", "the allowed host gave {fetched:?}");
    Ok(())
}

/// Each package is installed by an ordinary user who has no other sbx.
pub(super) fn run_from_clients(dist: &Dist) -> Result<()> {
    const SCRIPT: &str = r#"
        python3 -m venv ~/venv; ~/venv/bin/pip install --quiet --no-index ../../bin/*.whl
        npm install --silent --offline --no-audit --prefix ~ ../../bin/*.tgz
        export JOB='cc a.c && ./a.out && ! cat ../.ssh/id_dummy'
        ~/venv/bin/python -c 'import os, sbx_sandbox
result = sbx_sandbox.Sandbox().run(os.environ["JOB"])
print(result.stdout.decode().strip(), result.exit_code)'
        node --input-type=module -e 'import { Sandbox } from "sbx-sandbox";
            const result = await (await Sandbox.open()).run(process.env.JOB);
            console.log(`${result.stdout}`.trim(), result.exitCode)'"#;
    let scene = Scene::new("/bin/false", Who::User);
    scene.file(SECRET, "dummy");
    scene.file("home/project/a.c", PROGRAM);
    for package in [&dist.wheel, &dist.npm_package] {
        std::fs::copy(package, scene.path("bin").join(package.file_name().unwrap_or_default()))?;
    }
    let printed = scene.host(SCRIPT).ok();
    ensure!(printed == "built 0\nbuilt 0", "the clients printed {printed:?}");
    Ok(())
}

/// A stock container has no namespaces to give, and this image has no C library.
pub(super) fn run_in_busybox(sbx: &Path) -> Result<()> {
    let docker = Docker::get().context("there is no Docker daemon to try it in")?;
    let scene = Scene::new(sbx, Who::User);
    scene.file(SECRET, "dummy");
    let user = scene.host("echo $(id -u):$(id -g)").ok();
    let mut run =
        docker.client(&["run", "--rm", "--network=none", "--tmpfs=/tmp", "--user", &user]);
    run.arg(format!("--volume={}:/home/user", scene.home().display()));
    run.arg(format!("--volume={}:/bin/sbx:ro", scene.sbx_path().display()));
    run.args(["--env=HOME=/home/user", "--workdir=/home/user/project", Docker::IMAGE]);
    let script = "echo work > made; cat made /home/user/.ssh/id_dummy";
    let ran = run.args(["sbx", "run", "-c", script]).run();
    ensure!(
        ran.stdout == "work\n" && ran.stderr.contains("Permission denied"),
        "in BusyBox: {ran:#?}"
    );
    Ok(())
}
