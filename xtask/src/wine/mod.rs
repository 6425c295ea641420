//! The Windows tests, built with MinGW and run under Wine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{cross, workspace};

const TARGET: &str = "x86_64-pc-windows-gnu";
const COMPILER: &str = "x86_64-w64-mingw32-gcc";

/// Wine runs in namespaces of its own: it has no network, and its server and services end with
/// the tests, however those end.
const UNSHARE: [&str; 6] =
    ["--user", "--map-current-user", "--net", "--pid", "--kill-child", "--mount-proc"];

/// Without its preloader, Wine cannot start a process whose randomly placed heap covers the fixed
/// address of Windows' shared data. That is one start in a few thousand, which fails with error 1359.
const FIXED_LAYOUT: [&str; 2] = ["setarch", "--addr-no-randomize"];

const SCRIPT: &str = r#"
wine wineboot --init >/dev/null 2>"$WINEPREFIX.log" || { cat "$WINEPREFIX.log" >&2; exit 1; }
library=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
[ -e "$library" ] || cp bcryptprimitives.dll "$library"
wine "$@"
"#;

/// `filter` is part of the names of the tests to run.
pub(crate) fn run(filter: Option<OsString>) -> Result<()> {
    // A prefix takes most of a gigabyte, which is too much for a /tmp in memory.
    std::fs::create_dir_all(cross::target_dir())?;
    let scratch = tempfile::Builder::new().prefix("wine").tempdir_in(cross::target_dir())?;
    let mut compiler = Command::new(COMPILER);
    compiler.args(["-shared", "-o", "bcryptprimitives.dll"]).current_dir(&scratch);
    workspace::run(compiler.arg(workspace::root().join("xtask/src/wine/prng.c")))
        .context("MinGW and Wine are needed; .ci/install-cross installs them")?;
    let tests = build_tests()?;
    workspace::run(wine(scratch.path()).arg(tests).args(filter))
}

fn build_tests() -> Result<PathBuf> {
    let mut cargo = cross::cargo()?;
    cargo.args(["test", "--no-run", "--package", "sbx-cli", "--test", "windows"]);
    cargo.args([
        "--no-default-features",
        "--target",
        TARGET,
        "--message-format=json-render-diagnostics",
    ]);
    // conda-forge has no standard library for this target, so it is built from source.
    if std::env::var_os("SBX_CROSS_PREFIX").is_some_and(|prefix| !prefix.is_empty()) {
        cargo.arg("-Zbuild-std=std,panic_unwind").env("RUSTC_BOOTSTRAP", "1");
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot start cargo")?;
    ensure!(
        output.status.success(),
        "the build failed; if the target is missing, set SBX_CROSS_PREFIX or run `rustup target add {TARGET}`"
    );
    let messages =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>();
    messages
        .map_while(Result::ok)
        .filter(|message| message["target"]["kind"][0] == "test")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo built no test program")
}

fn wine(scratch: &Path) -> Command {
    let mut wine = Command::new("unshare");
    wine.args(UNSHARE).args(FIXED_LAYOUT).args(["sh", "-ec", SCRIPT, "sh"]);
    wine.current_dir(scratch).stdin(Stdio::null());
    // SBX_TEST_NO_SKIP stays out too: a job's limits can only be tested on Windows itself.
    wine.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    wine.env("HOME", scratch).env("TMPDIR", scratch).env("WINEPREFIX", scratch.join("prefix"));
    wine.env("WINEDEBUG", "-all").env("LANG", "C.UTF-8");
    // Without these, Wine offers to download .NET and a browser engine, and writes menu entries.
    wine.env("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe=");
    wine
}
