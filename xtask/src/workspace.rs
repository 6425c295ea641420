//! The checkout, and running programs in it.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// The cargo that started this task, in the checkout.
pub(crate) fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(root());
    // These describe xtask, and build scripts that watch them would run again at every change of caller.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status =
        command.status().with_context(|| format!("cannot start {:?}", command.get_program()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Builds one program in release mode, and gives its path.
#[cfg(target_os = "linux")]
pub(crate) fn build_release(selection: &[&str]) -> Result<std::path::PathBuf> {
    build(cargo().args(["build", "--release"]).args(selection))
}

/// Runs a `cargo build` of one program, and gives its path.
#[cfg(target_os = "linux")]
pub(crate) fn build(cargo: &mut Command) -> Result<std::path::PathBuf> {
    build_all(cargo)?.pop().map(|(_, path)| path).context("cargo built no program")
}

/// Runs a cargo command that builds programs, and gives the name and path of each.
#[cfg(target_os = "linux")]
pub(crate) fn build_all(cargo: &mut Command) -> Result<Vec<(String, std::path::PathBuf)>> {
    let output = cargo
        .args(["--locked", "--message-format=json-render-diagnostics"])
        .stderr(std::process::Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .flatten();
    let program = |message: serde_json::Value| {
        Some((message["target"]["name"].as_str()?.into(), message["executable"].as_str()?.into()))
    };
    Ok(messages.filter_map(program).collect())
}
