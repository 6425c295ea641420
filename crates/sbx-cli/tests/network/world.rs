//! A host of the test's own: a network namespace with only a loopback, and servers on it.

use std::path::PathBuf;

use sbx_testkit::{Ran, Run, Scene, Who, has_programs, scene};

pub(crate) const TRANSPARENT: &[&str] = &["native", "bwrap"];
pub(crate) const ALL: &[&str] = &["native", "bwrap", "landlock"];

/// Allows the web server on ports 80 and 443.
pub(crate) const WEB: &str = "--allow-host web.test --add-host web.test:127.0.0.1";

const CERTIFICATE: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=test -addext subjectAltName=DNS:web.test,DNS:xn--bcher-kva.test \
    -keyout ../../outside/key.pem -out ca.pem";

pub(crate) struct World<'a> {
    pub(crate) scene: &'a Scene,
    pub(crate) engine: &'static str,
    /// A Python, and its program that serves while the command in its arguments runs.
    pub(crate) server: &'a [PathBuf; 2],
    pub(crate) variables: &'a [(&'static str, String)],
}

/// Runs `case` on each engine as each user. What `outside/www` holds is served.
pub(crate) fn each(engines: &[&'static str], programs: &[&str], case: impl Fn(&World<'_>)) {
    let base = ["python3", "openssl", "unshare", "setpriv", "bwrap", "curl"];
    if !has_programs(&[&base, programs].concat()) {
        return;
    }
    for &who in Who::all() {
        let scene = scene!(who);
        let server =
            ["python3".into(), scene.file("outside/servers.py", include_str!("servers.py"))];
        scene.file("outside/www/hello", "hello\n");
        scene.file("outside/hosts", "127.0.0.1 localhost inward.test\n");
        scene.host(CERTIFICATE).ok();
        for &engine in engines {
            println!("{engine} as {who:?}");
            case(&World { scene: &scene, engine, server: &server, variables: &[] });
        }
    }
}

impl World<'_> {
    /// Runs a bash script beside the servers. In it, `run` is `sbx run` on the engine.
    pub(crate) fn script(&self, script: &str) -> Ran {
        let mut command = self.scene.command("unshare");
        if self.scene.who == Who::User {
            command.args(["--map-current-user", "--keep-caps"]);
        }
        command.args(["--net", "--mount"]).arg(&self.server[0]).arg("-I").arg(&self.server[1]);
        command.envs(self.variables.iter().cloned());
        command.args(["setpriv", "--inh-caps=-all", "--ambient-caps=-all", "bash", "-ec"]);
        command.arg(format!(
            "run() {{ \"$BIN\" run --engine {} --timeout 60s \"$@\"; }}\n{script}",
            self.engine
        ));
        command.env("BIN", self.scene.sbx_path()).env("OUTSIDE", self.scene.path("outside"));
        command.run()
    }

    /// Runs a bash script in a sandbox with these flags.
    pub(crate) fn run(&self, flags: &str, script: &str) -> Ran {
        self.scene.file("home/project/inside.sh", script);
        self.script(&format!("run {flags} bash -e inside.sh"))
    }

    /// Runs a Python program in a sandbox with these flags.
    pub(crate) fn python(&self, flags: &str, program: &str) -> Ran {
        self.scene.file("home/project/inside.py", program);
        self.script(&format!("run {flags} python3 inside.py"))
    }
}
