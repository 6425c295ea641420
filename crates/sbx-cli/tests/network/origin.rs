//! A host with a real HTTPS server, whose authority only sbx is told of.

use std::path::PathBuf;

use sbx_testkit::{Who, has_programs, scene, skip};
use serde_json::Value;

use crate::world::World;

pub(crate) const SECRET: &str = "sk-dummy/0123456789abcdef";
/// Keeps the variable `KEY` outside, for `api.test`.
pub(crate) const KEY: &str = "--secret KEY=env:REAL --secret-host KEY=api.test";

const NAMES: &str =
    "api.test other.test github.com api.github.com api.anthropic.com api.openai.com";

const CERTIFICATES: &str = r#"cd ../../outside
    new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem "${@:2}"; }
    new ca -addext keyUsage=keyCertSign
    new server -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1$(printf ,DNS:%s $NAMES)"#;

/// The folder that `variable` names, which `.ci/install` fills.
pub(crate) fn installed(variable: &str) -> Option<PathBuf> {
    let folder = std::env::var_os(variable).map(PathBuf::from);
    folder.is_none().then(|| skip(&format!("the programs in {variable}")));
    folder
}

/// Runs `case` on each engine. Every name of the server leads to it, and none is allowed yet.
pub(crate) fn each(engines: &[&'static str], programs: &[&str], case: impl Fn(&World<'_>)) {
    let base = ["openssl", "unshare", "setpriv", "bwrap", "curl"];
    let Some(clients) = installed("SBX_TEST_CLIENTS") else { return };
    if !has_programs(&[&base, programs].concat()) {
        return;
    }
    // CI runs the suite as each user, and the proxy is the same for both.
    let scene = scene!(Who::all()[Who::all().len() - 1]);
    scene.file("outside/providers.py", include_str!("providers.py"));
    let server =
        [clients.join("bin/python"), scene.file("outside/origin.py", include_str!("origin.py"))];
    scene.host(&format!("NAMES='{NAMES}'; {CERTIFICATES}")).ok();
    let pins: Vec<_> = NAMES.split(' ').map(|name| format!("{name}:127.0.0.1")).collect();
    let variables = [
        ("SSL_CERT_FILE", scene.text("outside/ca.pem")),
        ("SBX_ADD_HOST", pins.join(",")),
        ("REAL", SECRET.into()),
        ("PATH", format!("{}:{}/bin", sbx_testkit::SYSTEM_PATH, clients.display())),
    ];
    for &engine in engines {
        println!("on {engine}");
        case(&World { scene: &scene, engine, server: &server, variables: &variables });
    }
}

impl World<'_> {
    /// The requests that the server has had since the last call.
    pub(crate) fn requests(&self) -> Vec<Value> {
        let log = self.scene.path("outside/requests.log");
        let text = std::fs::read_to_string(&log).unwrap_or_default();
        let _ = std::fs::remove_file(log);
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The `Authorization` header of each of those.
    pub(crate) fn logins(&self) -> Vec<String> {
        let login =
            |request: Value| request["headers"]["authorization"].as_str().unwrap_or("").into();
        self.requests().into_iter().map(login).collect()
    }
}
