//! `cargo xtask kernels`: the tests on the kernels that users have, in guests under QEMU.

mod arm;
mod host;
mod job;
mod qemu;
mod steps;
mod store;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use host::{Host, KERNELS};
use job::Job;
use qemu::{Guest, Machine};
use store::Store;

const PACKAGES: &str = "apparmor apparmor-profiles bubblewrap curl dbus-user-session gcc git \
    iproute2 kmod libc6-dev libpam-systemd mount openssh-client procps python3 strace systemd";

/// What the rest of the suite uses. It takes several times as long to install.
const TOOLS: &str = "default-jdk-headless npm openssl postgresql python3-pip python3-venv tmux";

#[derive(clap::Args)]
pub(crate) struct Kernels {
    /// The hosts to try, like 6.12-abi4-barred: a kernel, a lower Landlock ABI, no user namespaces
    #[arg(default_values = Host::ALL)]
    hosts: Vec<Host>,
    /// Try the static binary on 64-bit Arm instead
    #[arg(long, conflicts_with_all = ["hosts", "quick", "script", "test", "kvm"])]
    arm64: bool,
    /// Use a small guest, and only the engine that `auto` takes; leave the slow tests out
    #[arg(long)]
    quick: bool,
    /// Run this bash script instead, as root; in it, `login COMMAND` is an ordinary user's
    #[arg(long)]
    script: Option<PathBuf>,
    /// Run this test program of sbx-cli instead
    #[arg(long, conflicts_with = "script")]
    test: Option<String>,
    /// Put this file in the guest's /job
    #[arg(long)]
    file: Vec<PathBuf>,
    /// Use KVM rather than emulation
    #[arg(long)]
    kvm: bool,
    /// Give up on a guest after this long
    #[arg(long, default_value_t = 240)]
    minutes: u32,
    /// Arguments for the program of --test
    #[arg(last = true, requires = "test")]
    args: Vec<String>,
}

impl Kernels {
    pub(crate) fn run(self) -> Result<()> {
        if self.arm64 {
            return arm::run(self.minutes);
        }
        let tools = if self.quick { "" } else { TOOLS };
        let packages: Vec<_> =
            [PACKAGES, tools].into_iter().flat_map(str::split_whitespace).collect();
        let mut failed = Vec::new();
        // One boot serves every host of a kernel.
        for kernel in KERNELS {
            let hosts: Vec<_> =
                self.hosts.iter().copied().filter(|it| it.kernel == kernel).collect();
            if hosts.is_empty() {
                continue;
            }
            let store = Store::open()?;
            let linux = store.kernel(kernel, "amd64", &[])?;
            let root = store.root(&packages, &linux)?;
            drop(store);
            let job = Job::new(&self, &hosts)?;
            let guest = Guest {
                machine: Machine::X86 { uses_kvm: self.kvm },
                kernel: &linux.join("vmlinuz"),
                root: &root,
                job: Some(&job.pack()?),
                minutes: self.minutes,
            };
            if !guest.run()? {
                failed.push(kernel.version);
            }
        }
        ensure!(failed.is_empty(), "tests failed on Linux {}", failed.join(", "));
        Ok(())
    }
}
