//! Clippy for the systems that cannot be run here.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::workspace;

const TARGETS: [&str; 3] =
    ["aarch64-apple-darwin", "x86_64-pc-windows-msvc", "aarch64-unknown-linux-gnu"];

/// Shared by every cross task, so that procedural macros are built once.
pub(crate) fn target_dir() -> PathBuf {
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into());
    workspace::root().join(target).join("cross")
}

/// The cargo of the toolchain in `SBX_CROSS_PREFIX`, else the one that started this task.
pub(crate) fn cargo() -> Result<Command> {
    let mut cargo = workspace::cargo();
    if let Some(prefix) = std::env::var_os("SBX_CROSS_PREFIX").filter(|prefix| !prefix.is_empty()) {
        let bin = std::path::absolute(&prefix)?.join("bin");
        ensure!(
            bin.join("cargo").exists(),
            "{bin:?} has no cargo; run .ci/install-cross {prefix:?}"
        );
        // Cargo looks for clippy in its own home first, unless PATH has that later.
        let home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::split_paths(&path).chain(home.map(|home| home.join("bin")));
        cargo = Command::new(bin.join("cargo"));
        cargo.env("PATH", std::env::join_paths([bin].into_iter().chain(path))?);
        cargo.current_dir(workspace::root()).env_remove("CARGO").env_remove("RUSTC");
    }
    cargo.env("CARGO_TARGET_DIR", target_dir()).env("CARGO_INCREMENTAL", "0");
    Ok(cargo)
}

/// Checks `sbx` and every crate that it is made of. TLS is off, since it needs a C cross compiler.
pub(crate) fn run() -> Result<()> {
    let mut clippy = cargo()?;
    clippy.args(["clippy", "--keep-going", "--package", "sbx-cli", "--no-default-features"]);
    clippy.args(TARGETS.iter().flat_map(|target| ["--target", target]));
    workspace::run(clippy.args(["--", "-D", "warnings"])).with_context(|| {
        format!(
            "the cross check failed; if a target is missing, set SBX_CROSS_PREFIX or run `rustup target add {}`",
            TARGETS.join(" ")
        )
    })
}
