//! The options of `docker run` and `podman run`.
#![cfg(unix)]

use sbx_docker::{Options, RunOptions};
use sbx_policy::{
    Engine, Entry, Error, ErrorKind, Features, Host, MemoryFs, Policy, PolicyBuilder, User,
};

fn render(
    engine: Engine,
    project: &str,
    rootless: bool,
    adjust: impl FnOnce(PolicyBuilder) -> PolicyBuilder,
) -> Result<String, Error> {
    let fs = MemoryFs::default()
        .with(project, Entry::Dir)
        .with(format!("{project}/conf/.env"), Entry::File)
        .with("/home/dev/data/in", Entry::Dir);
    let host = Host::new(&fs, User::new(1000, 100, "dev", "/home/dev"), project);
    let policy = adjust(Policy::builder(project).engine(engine).image("alpine")).build()?;
    let volumes = vec![("pip".into(), "/home/dev/.cache/pip".into())];
    let options = Options { client: None, rootless, stand_ins: "/stand-ins".into(), volumes };
    Ok(RunOptions::new(&policy.plan(&host, engine, &Features::default())?, &options)?.to_string())
}

#[test]
fn a_plan_becomes_one_operation_a_line() {
    let text = render(Engine::Docker, "/home/dev/app", false, |policy| {
        policy
            .hide("/home/dev/app/conf/.env")
            .read("/home/dev/data/in")
            .memory(1 << 28)
            .cpus(1.5)
            .pids(9)
    });
    insta::assert_snapshot!(text.unwrap(), @"
    --rm
    --init
    --network none
    --hostname sbx
    --userns=host
    --user 1000:100
    --cap-drop ALL
    --security-opt no-new-privileges
    --security-opt label=disable
    --log-driver none
    --no-healthcheck
    --env=HTTP_PROXY= --env=http_proxy= --env=HTTPS_PROXY= --env=https_proxy= --env=FTP_PROXY= --env=ftp_proxy= --env=ALL_PROXY= --env=all_proxy= --env=NO_PROXY= --env=no_proxy=
    --memory 268435456 --memory-swap 268435456
    --cpus 1.500
    --pids-limit 10
    --tmpfs /home/dev:exec,mode=755,uid=1000,gid=100
    --mount type=bind,source=/home/dev/data/in,target=/home/dev/data/in,readonly
    --tmpfs /tmp:exec,mode=1777,uid=1000,gid=100
    --mount type=bind,source=/home/dev/app,target=/workspace
    --mount type=bind,source=/home/dev/app/conf,target=/workspace/conf
    --mount type=bind,source=/stand-ins/5,target=/workspace/conf/.env,readonly
    --mount type=volume,source=pip,target=/home/dev/.cache/pip
    --tmpfs /home/dev/.cache:exec,mode=755,uid=1000,gid=100
    --tmpfs /home/dev/data:exec,mode=755,uid=1000,gid=100
    --workdir /workspace
    ");
}

#[test]
fn rootless_engines_run_as_whoever_is_the_caller_outside() {
    let rootless = |engine| render(engine, "/app", true, |policy| policy).unwrap();
    assert!(rootless(Engine::Docker).contains("\n--user 0:0\n"));
    assert!(rootless(Engine::Podman).contains("\n--userns=keep-id\n--user 1000:100\n"));
}

#[test]
fn a_path_cannot_add_a_field_to_its_mount() {
    let text = render(Engine::Docker, r#"/a,source=/b""#, false, |policy| policy).unwrap();
    assert!(text.contains(r#"'type=bind,"source=/a,source=/b""",target=/workspace'"#), "{text}");
    for project in ["/a\r\nb", "/a "] {
        let error = render(Engine::Docker, project, false, |policy| policy).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unenforceable);
    }
}
