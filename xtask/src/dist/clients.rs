//! The wheel and the npm package, each with the static binary inside.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

const WHEEL: &str = r#"
python3 -m venv ../builder
../builder/bin/pip wheel --quiet --disable-pip-version-check --no-deps --wheel-dir ../out ."#;

const NPM_PACKAGE: &str = r#"
npm install --silent --no-audit --no-fund; npx tsc
platform=$(node -p 'process.platform + "-" + process.arch')
mkdir -p bin/$platform; cp "$SBX_BINARY" bin/$platform/sbx
npm pkg set "os[0]=${platform%-*}" "cpu[0]=${platform#*-}"
packed=$(npm pack --silent); mv $packed ../out/${packed%.tgz}-$platform.tgz"#;

pub(super) fn wheel(binary: &Path, dist: &Path) -> Result<PathBuf> {
    pack("python", WHEEL, binary, dist)
}

pub(super) fn npm_package(binary: &Path, dist: &Path) -> Result<PathBuf> {
    pack("typescript", NPM_PACKAGE, binary, dist)
}

/// Runs `script` in a copy of the client's folder, and gives the file that it makes.
fn pack(client: &str, script: &str, binary: &Path, dist: &Path) -> Result<PathBuf> {
    let stage = tempfile::tempdir_in(dist)?;
    let copy = r#"mkdir out; cp -r "$0/crates/sbx-serve/$1" .; cd "$1"; rm -rf node_modules; cp "$0"/LICENSE-* ."#;
    let mut sh = Command::new("sh");
    sh.args(["-ec", &format!("{copy}{script}")]).arg(workspace::root()).arg(client);
    workspace::run(sh.env("SBX_BINARY", binary).current_dir(&stage)).with_context(|| {
        format!("cannot pack the {client} client, which takes Python's venv and npm")
    })?;
    let made = fs::read_dir(stage.path().join("out"))?.next().context("nothing was packed")??;
    let package = dist.join(made.file_name());
    Ok(fs::rename(made.path(), &package).map(|()| package)?)
}
