//! The static binary on 64-bit Arm, in a guest that has only BusyBox.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::host::KERNELS;
use super::qemu::{self, Guest, Machine};
use super::store::{self, Store};
use crate::{cross, dist, workspace};

const COMPILER: &str = "aarch64-linux-gnu-gcc";

const FILL_ROOT: &str = r#"mkdir -p usr/bin usr/lib etc dev proc sys tmp home/tester
ln -s usr/bin bin; ln -s usr/lib lib; chmod 1777 tmp
cp "$(find "$0" -type f -path '*bin/busybox')" "$1" usr/bin
cp "$(find "$0" -name 'overlay.ko*')" usr/lib/overlay.ko
printf '#!/bin/busybox sh\n/bin/busybox sh /test.sh\necho "%s$?"\n/bin/busybox poweroff -f\n' "$3" >init
chmod 755 . init; cp "$2" test.sh"#;

pub(super) fn run(minutes: u32) -> Result<()> {
    let mut cargo = cross::cargo()?;
    cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", COMPILER);
    cargo.env("CC_aarch64_unknown_linux_gnu", COMPILER);
    let sbx = dist::static_binary(cargo, "aarch64-unknown-linux-gnu").context(
        "this needs gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and Rust for that target; see SBX_CROSS_PREFIX in .ci/env",
    )?;
    let [_, kernel, _] = KERNELS;
    let linux = Store::open()?.kernel(kernel, "arm64", &["busybox-static"])?;
    let scratch = tempfile::Builder::new().prefix("sbx-k").tempdir_in("/var/tmp")?;
    let (root, image) = (scratch.path().join("root"), scratch.path().join("root.img"));
    std::fs::create_dir(&root)?;
    let test = workspace::root().join("xtask/src/kernels/arm.sh");
    let mut fill = Command::new("sh");
    fill.args(["-ec", FILL_ROOT]).args([&linux, &sbx, &test]).arg(qemu::STATUS);
    workspace::run(fill.current_dir(&root))?;
    let mut cc = Command::new(COMPILER);
    cc.args(["-static", "-o"]).arg(root.join("usr/bin/probe"));
    workspace::run(cc.arg(test.with_file_name("probe.c")))?;
    store::pack(&root, &image)?;
    let kernel = &linux.join("vmlinuz");
    let guest = Guest { machine: Machine::Arm, kernel, root: &image, job: None, minutes };
    ensure!(guest.run()?, "tests failed on Arm");
    Ok(())
}
