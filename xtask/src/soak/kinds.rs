//! The ways in which the soak runs a script.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use sbx_testkit::{Background, Scene};

use crate::scratch::Scratch;

/// The value of the stored secret, which no command may see.
pub(super) const SECRET: &str = "dummy-7c1e09b4d2a6f358";

/// The words after `sbx`, where `ORIGIN` stands for the [`Origin`], or else [`FROM_PYTHON`].
pub(super) const KINDS: &[&str] = &[
    "run",
    "run --engine bwrap",
    "run --engine landlock",
    "run -w layered",
    "run -w layered --engine bwrap",
    "run -w plain",
    "exec soak",
    "run --cow",
    "run --cow --engine bwrap",
    "run --allow-host ORIGIN",
    "run --allow-host example.com --engine bwrap",
    "run --memory 256m",
    "run --allow-host example.com --engine landlock",
    "run --secret TOKEN=store:soak --secret-host TOKEN=ORIGIN",
    "run --secret TOKEN=store:soak --secret-host TOKEN=ORIGIN --engine landlock",
    "run --changes named",
    "run --image tiny",
    "run -w fork --disk 1g",
    "run --home kept --timeout 10m",
    "run --strict --hide README",
    "exec landlocked",
    FROM_PYTHON,
];

/// A signal then goes to the client, whose `sbx serve` must end with it.
const FROM_PYTHON: &str = "serve";
const CLIENT: &str = "import sys, sbx_sandbox
with sbx_sandbox.Sandbox(project='.') as box: ran = box.run(sys.argv[1])
sys.stdout.buffer.write(ran.stdout); sys.exit(ran.exit_code)";

/// A server that says whether a request has the secret, and sends that header back.
pub(super) struct Origin {
    _server: Background,
    port: u16,
    root: Scratch,
}

impl Origin {
    pub(super) fn start() -> Result<Self> {
        let root = Scratch::new(&[])?;
        let answers = format!(
            "if ($http_authorization = {SECRET}) {{ return 200 'known $http_authorization\\n'; }}
            return 200 'unknown\\n';"
        );
        let (server, port) = crate::nginx::serve(root.path(), &answers)?;
        Ok(Self { _server: server, port, root })
    }

    fn certificate(&self) -> PathBuf {
        self.root.path().join("server.pem")
    }

    /// If a run of `kind` reaches this server: a line of script that does, and how the answer begins.
    pub(super) fn request(&self, kind: &str) -> Option<(String, &'static str)> {
        let line =
            format!("curl -sS -H \"Authorization: $TOKEN\" https://server.test:{} >&2", self.port);
        let answer = if kind.contains("--secret") { "known " } else { "unknown" };
        kind.contains("ORIGIN").then_some((line, answer))
    }
}

pub(super) fn command(scene: &Scene, origin: &Origin, kind: &str, script: &str) -> Command {
    if kind == FROM_PYTHON {
        let mut python = scene.command("python3");
        python.env("PYTHONPATH", scene.path("bin")).env("SBX_BINARY", scene.sbx_path());
        python.env("PYTHONPYCACHEPREFIX", scene.path("outside"));
        python.args(["-c", CLIENT, script]);
        return python;
    }
    let named = format!("server.test:{} --add-host server.test:127.0.0.1", origin.port);
    let mut sbx = scene.sbx(&kind.replace("ORIGIN", &named).split(' ').collect::<Vec<_>>());
    sbx.envs(kind.contains("ORIGIN").then(|| ("SSL_CERT_FILE", origin.certificate())));
    sbx.args(["--", "sh", "-c", script]);
    sbx
}
