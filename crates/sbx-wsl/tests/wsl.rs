//! What `wsl.exe` is given, and what is made of its answers.

use std::path::Path;
use std::time::Duration;

use sbx_policy::egress::Egress;
use sbx_policy::{Error, ErrorKind, Guarantee, Network, Origin, Policy, PolicyBuilder, Workdir};
use sbx_wsl::{Distribution, Invocation, Program, Run};

const UBUNTU: &str = "kernel=6.6.87.2-microsoft-standard-WSL2\nname=Ubuntu\ndrive=/mnt/c/\n\
                      path=/usr/bin:/mnt/c/Windows:.:/mnt/tools/bin\nsbx=/usr/bin/sbx\n";

fn probe(answer: &str) -> Result<Distribution, Error> {
    Distribution::from_probe(answer, "")
}

fn render(policy: PolicyBuilder, variables: &[(&str, &str)]) -> Result<Invocation, Error> {
    let program = Program::Argv(vec!["ls".into(), "-l".into()]);
    let mut run =
        Run::new(Path::new(r"C:\app"), program, Path::new(r"C:\state\r"), Path::new(r"C:\state\p"));
    run.variables = variables.iter().map(|(name, value)| (name.into(), value.into())).collect();
    run.exists = &|path| !path.ends_with("absent");
    run.render(&policy.build()?, &probe(UBUNTU)?)
}

fn builder() -> PolicyBuilder {
    Policy::builder(r"C:\app")
}

#[test]
fn paths_are_translated_in_every_spelling() {
    let ubuntu = probe(UBUNTU).unwrap();
    for (windows, linux) in [
        (r"C:\Users\Zoë\my app\", "/mnt/c/Users/Zoë/my app"),
        ("d:/a/./b/../c", "/mnt/d/a/c"),
        (r"C:\..\..\run", "/mnt/c/run"),
        (r"\\?\E:\a", "/mnt/e/a"),
        (r"\\wsl$\ubuntu\home\me", "/home/me"),
        (r"\\?\UNC\wsl.localhost\Ubuntu\srv", "/srv"),
        (r"~\é", "./~/é"),
    ] {
        assert_eq!(ubuntu.path(windows).as_deref(), Ok(linux));
    }
    let at_root = probe(&UBUNTU.replace("drive=/mnt/c/", "drive=/c")).unwrap();
    assert_eq!(at_root.path(r"D:\a").as_deref(), Ok("/d/a"));
}

#[test]
fn a_path_that_is_elsewhere_or_opens_interop_is_refused() {
    for path in [
        r"\\server\share\a",
        r"\\wsl$\Debian\srv",
        r"\\.\pipe\a",
        "C:a",
        r"\a",
        r"\\wsl$\Ubuntu",
        r"\\wsl$\Ubuntu\run",
        r"\\wsl$\Ubuntu\tmp\..\run\WSL\1_interop",
    ] {
        let refused = probe(UBUNTU).unwrap().path(path).unwrap_err();
        assert!(refused.message().contains(path), "{refused}");
    }
}

#[test]
fn a_complaint_of_wsl_is_passed_on() {
    let refused = Distribution::from_probe("", "没有已安装的分发。\r\n").unwrap_err();
    assert_eq!(refused.message(), "WSL did not start (没有已安装的分发。)");
}

#[test]
fn an_unusable_distribution_comes_with_its_remedy() {
    for (from, to, remedy) in [
        ("6.6.87.2-microsoft-standard-WSL2", "4.4.0-19041-Microsoft", "wsl --set-version Ubuntu 2"),
        ("/usr/bin/sbx", "", "Linux build of sbx"),
        ("/usr/bin/sbx", "/mnt/c/app/sbx", "Linux build of sbx"),
        ("drive=/mnt/c/", "drive=", "[automount]"),
    ] {
        let refused = probe(&UBUNTU.replace(from, to)).unwrap_err();
        assert!(
            refused.kind() == ErrorKind::EngineUnavailable && refused.hint().contains(remedy),
            "{refused}"
        );
    }
}

#[test]
fn every_setting_becomes_a_flag() -> Result<(), Error> {
    let mut egress = Egress::default();
    egress.allow_host("*.a.test:8443".parse()?).deny_host("b.a.test".parse()?);
    egress
        .add_host("c.a.test:10.0.0.1".parse()?)
        .host_port("5432".parse()?)
        .publish("81:80".parse()?);
    let files = builder()
        .read(r"D:\r")
        .write("out")
        .cache(r"D:\c")
        .bind(r"D:\b", "/b")
        .bind_writable(r"D:\w", "/w");
    let files = files.hide(r"a\.env").protect("-x").hide_glob("**/*.pem").hide_glob(r"D:\r\*.key");
    let files = files.origin(Origin::File("sbx.toml:1".into())).hide("absent").hide("present");
    let switches = files
        .workdir(Workdir::At("/work".into()))
        .read_only(true)
        .toolchains(false)
        .allow_nested(true);
    let switches =
        switches.strict(true).waive(Guarantee::Cleanup).network(Network::Off).egress(egress);
    let limits = switches.timeout(Duration::from_millis(1500)).memory(1 << 20).cpus(0.5).pids(2);
    let invocation = render(limits.tmp_size(3).max_output(4).max_file_size(5), &[])?;
    insta::assert_snapshot!(invocation.args.join("\n"));
    Ok(())
}

#[test]
fn what_has_no_flag_is_an_error() {
    for policy in [
        builder().cow("layer"),
        builder().root("image"),
        builder().workspace("tmp", "layers"),
        builder().ssh_agent(true),
        builder().default_env(false),
        builder().hide(r"\\server\share"),
        builder().hide_glob(r"conf\*.pem"),
    ] {
        assert_eq!(render(policy, &[]).unwrap_err().kind(), ErrorKind::Unenforceable);
    }
}

#[test]
fn values_cross_under_neutral_names_and_stay_out_of_the_arguments() {
    let variables = [("LD_PRELOAD", "dummy;value"), ("EMPTY", ""), ("DIRS", r"C:\a;D:\b")];
    let invocation = render(builder(), &variables).unwrap();
    let flags =
        "--secret=LD_PRELOAD=env:WSL_SBX_0 --env=EMPTY= --secret=DIRS=env:WSL_SBX_1 -- ls -l";
    assert!(
        invocation.args.join(" ").ends_with(flags) && !format!("{invocation:?}").contains("dummy")
    );
    let expected = [
        ("WSL_SBX_0", "dummy;value"),
        ("WSL_SBX_1", "/mnt/c/a:/mnt/d/b"),
        ("WSLENV", "WSL_SBX_0/u:WSL_SBX_1/u"),
    ];
    assert_eq!(invocation.variables, expected.map(|(name, value)| (name.into(), value.into())));
}
