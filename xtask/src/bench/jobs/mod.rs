//! Projects in five languages, from install to test, inside against outside.

mod server;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::rig::Target::NearOutside;
use super::rig::{Rig, SYSTEM_PATH, command, output, row, shell};

const STEPS: [&str; 4] = ["install", "first build", "unchanged rebuild", "test"];

/// Where each step runs: a name, and the flags of `sbx run`. The first is outside.
const SIDES: [(&str, &str); 3] =
    [("outside", ""), ("inside", ""), ("landlock", "--engine landlock")];

/// What each project's script starts with. `$URL` serves the folder `$SERVED`.
const PRELUDE: &str = include_str!("prelude.sh");

struct Project {
    name: &'static str,
    /// Commands that succeed where its tools are installed.
    needs: &'static [&'static str],
    /// Writes the project into the current folder, and publishes its dependencies.
    script: &'static str,
    install: &'static str,
    build: &'static str,
    test: &'static str,
}

const PROJECTS: [Project; 5] = [
    Project {
        name: "cargo",
        needs: &["cargo --version", "cc --version"],
        script: include_str!("cargo.sh"),
        install: "cargo fetch",
        build: "cargo build --offline",
        test: "cargo test --offline",
    },
    Project {
        name: "Go",
        needs: &["go version"],
        script: include_str!("go.sh"),
        install: "GOPROXY=$URL/go GOSUMDB=off go mod tidy",
        build: "GOPROXY=off go build",
        test: "GOPROXY=off go test",
    },
    Project {
        name: "npm",
        needs: &["node --version", "command -v npm"],
        script: include_str!("npm.sh"),
        install: "npm install",
        build: "npm run build",
        test: "npm test",
    },
    Project {
        name: "pytest",
        needs: &["python3 -m pip --version", "python3 -m pytest --version"],
        script: include_str!("pytest.sh"),
        install: "python3 -m venv --system-site-packages --without-pip .venv && \
            PIP_CONFIG_FILE=/dev/null .venv/bin/python -m pip install --disable-pip-version-check \
            --no-compile --index-url $URL/python -r requirements.txt",
        build: ".venv/bin/python -m compileall -q app.py .venv/lib",
        test: ".venv/bin/python -m pytest",
    },
    Project {
        name: "C",
        needs: &["cc --version", "make --version", "curl --version"],
        script: include_str!("c.sh"),
        install: "make fetch",
        build: "make -j2",
        test: "make test",
    },
];

/// Copies the Rust toolchain into `scratch`, since the user who measures may not reach it.
pub(crate) fn provide_rust(scratch: &Path) -> Result<()> {
    let script = r#"mkdir "$0"; cd "$(rustc --print sysroot)"
        cp -a --reflink=auto --parents bin/cargo bin/rustc lib/*.so* \
            "lib/rustlib/$(rustc --print host-tuple)" "$0""#;
    output(Command::new("sh").args(["-ec", script]).arg(scratch.join("rust"))).map(drop)
}

struct Jobs<'a> {
    rig: &'a Rig,
    port: u16,
    /// The `PATH` of both sides.
    path: String,
}

pub(super) fn measure(rig: &Rig) -> Result<()> {
    let port = server::start(rig.path("served"))?;
    let path = format!("{}:{SYSTEM_PATH}:/usr/local/go/bin", rig.path("rust/bin").display());
    let jobs = Jobs { rig, port, path };
    PROJECTS.iter().try_for_each(|project| jobs.measure(project))
}

impl Jobs<'_> {
    fn measure(&self, project: &Project) -> Result<()> {
        let name = project.name;
        let source = self.rig.path(&format!("jobs/{name}/source"));
        fs::create_dir_all(&source)?;
        let lacks = |need: &&&str| output(&mut self.script(&source, None, need)).is_err();
        if let Some(need) = project.needs.iter().find(lacks) {
            println!("| {name} | | not measured: `{need}` fails, so install that tool | |");
            return Ok(());
        }
        let script = format!("{PRELUDE}{}", project.script);
        let mut bash = command(&source, "bash");
        bash.env("URL", self.url()).env("SERVED", self.rig.path("served"));
        output(bash.args(["-ec", &script]))?;

        let mut times = STEPS.map(|_| SIDES.map(|_| Vec::new()));
        for round in 0..self.rig.rounds.div_ceil(40).max(1) {
            let fresh = |side: &str| {
                let copy = self.rig.project(&format!("jobs/{name}/{side}{round}"))?;
                shell(&copy, "cp -a ../../source/. .; sync -f .").map(|_| copy)
            };
            let copies = SIDES.iter().map(|(side, _)| fresh(side)).collect::<Result<Vec<_>>>()?;
            let scripts = [project.install, project.build, project.build, project.test];
            for (step, script) in scripts.into_iter().enumerate() {
                let flags =
                    if step == 0 { format!("--host-port {}", self.port) } else { String::new() };
                for side in (round..).take(SIDES.len()).map(|turn| turn % SIDES.len()) {
                    let flags = (side != 0).then(|| format!("{} {flags}", SIDES[side].1));
                    let mut command = self.script(&copies[side], flags.as_deref(), script);
                    let began = Instant::now();
                    output(&mut command).with_context(|| format!("{name}: {}", STEPS[step]))?;
                    times[step][side].push(began.elapsed().as_secs_f64() * 1000.0);
                }
            }
        }
        for (step, sides) in STEPS.into_iter().zip(times) {
            let [outside, inside, landlock] = sides.map(|mut times| {
                times.sort_by(f64::total_cmp);
                times[times.len() / 2]
            });
            for (engine, time) in [("", inside), (", on landlock", landlock)] {
                let what = format!("{name}: {step}{engine}");
                row(&what, Some(time), time / outside, "x outside", NearOutside(1.05, 15.0));
            }
        }
        Ok(())
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// `script` in `project`: under `sbx run` with these `flags`, or else outside.
    fn script(&self, project: &Path, flags: Option<&str>, script: &str) -> Command {
        let mut sh = match flags {
            Some(flags) => self.rig.sbx(project, &format!("run {flags} -- sh")),
            None => command(project, "sh"),
        };
        sh.env("PATH", &self.path).arg("-c").arg(script.replace("$URL", &self.url()));
        sh
    }
}
