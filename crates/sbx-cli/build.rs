//! Links the unwinder into a release build on Linux, which spares each start a second shared library.
//! That is not needed, so it is only done if a trial program links so.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |name, value: &str| env::var(name).is_ok_and(|found| found == value);
    if !is("PROFILE", "release") || !is("CARGO_CFG_TARGET_OS", "linux") {
        return;
    }
    let unwinder = "static:-bundle,+whole-archive=gcc_eh";
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|on| on.contains("crt-static"));
    if is("CARGO_CFG_TARGET_ENV", "gnu") && !is_static && links_with(&["-l", unwinder]) {
        println!("cargo::rustc-link-lib={unwinder}");
    }
}

fn links_with(options: &[&str]) -> bool {
    let variable = |name| env::var(name).unwrap_or_default();
    let source = Path::new(&variable("OUT_DIR")).join("trial.rs");
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(&source).args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f')).args(options);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    std::fs::write(&source, "fn main() {}").is_ok()
        && rustc.output().is_ok_and(|it| it.status.success())
}
