//! The stand-in host, and the flags of a test.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use sbx_policy::egress::Egress;
use sbx_proxy::{Builder, Proxy, Summary};

pub(crate) const PATH: &str = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const INSIDE: &str = "SBX_PROXY_TEST_HOST";
const SET_UP: &str = "ip link set lo up
    ip address add 203.0.113.9/32 dev lo
    ip address add 2001:db8::9/128 dev lo nodad
    echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start
    echo '127.0.0.1 localhost
          203.0.113.9 a.test b.test x.a.test no.a.test
          127.0.0.1 private.a.test' > hosts
    mount --bind hosts /etc/hosts
    ulimit -Sn 1024
    exec setpriv --inh-caps=-all --ambient-caps=-all \"$@\"";

/// Runs the calling test again on a stand-in host: as an ordinary user, and as root if it can.
pub(crate) fn on_host(programs: &[&str], test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let works = |script: &str| shell(script).output().unwrap().status.success();
    let needs = ["ip", "unshare", "nsenter", "setpriv", "python3"].iter().chain(programs);
    let missing = needs.copied().find(|program| !works(&format!("command -v {program}")));
    let missing =
        missing.or((!works("unshare -Urn ip link set lo up")).then_some("user namespaces"));
    if let Some(missing) = missing {
        return sbx_testkit::skip(missing);
    }
    let ordinary = "unshare -Unmc --keep-caps";
    let nobody = format!("setpriv --reuid=65534 --regid=65534 --clear-groups {ordinary}");
    let users =
        if works("[ $(id -u) = 0 ]") { vec!["unshare -nm", &nobody] } else { vec![ordinary] };
    for user in users {
        let scratch = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&scratch, PermissionsExt::from_mode(0o777)).unwrap();
        let run = format!("./test --exact {name} --include-ignored --nocapture");
        let script = format!("install \"$0\" test && exec {user} sh -ec \"$1\" sh {run}");
        let mut command = shell(&script);
        command.arg(std::env::current_exe().unwrap()).arg(SET_UP).env(INSIDE, "1");
        let output = command.current_dir(&scratch).output().unwrap();
        let text = printed(&output);
        assert!(output.status.success() && text.contains("1 passed"), "under `{user}`:\n{text}");
        println!("{text}");
    }
}

pub(crate) fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.env_clear().env("PATH", PATH).args(["-c", script]);
    command
}

pub(crate) fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).trim().to_owned()
}

pub(crate) fn proxy(flags: &str) -> Builder {
    let mut egress = Egress::default();
    for pair in flags.split_whitespace().collect::<Vec<_>>().chunks(2) {
        match pair[0] {
            "--allow-host" => egress.allow_host(pair[1].parse().unwrap()),
            "--deny-host" => egress.deny_host(pair[1].parse().unwrap()),
            "--add-host" => egress.add_host(pair[1].parse().unwrap()),
            "--host-port" => egress.host_port(pair[1].parse().unwrap()),
            "--publish" => egress.publish(pair[1].parse().unwrap()),
            other => panic!("unknown flag {other}"),
        };
    }
    Proxy::builder(egress)
}

/// `KIND TARGET HINT` for each denial, sorted.
pub(crate) fn denials(summary: &Summary) -> Vec<String> {
    let lines = summary.denials().iter();
    let mut lines: Vec<_> =
        lines.map(|d| format!("{} {} {}", d.kind().as_str(), d.target(), d.hint())).collect();
    lines.sort();
    lines
}
