//! Booting a throwaway guest that has no network.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};

/// A guest's last line starts with this, and ends with its status.
pub(super) const STATUS: &str = "guest status: ";

/// Without address randomisation, QEMU translates each program once rather than at every start.
const KERNEL_FLAGS: &str =
    "root=/dev/nvme0n1 rw quiet loglevel=2 panic=-1 norandmaps mitigations=off init_on_alloc=0";

#[derive(Clone, Copy)]
pub(super) enum Machine {
    X86 { uses_kvm: bool },
    Arm,
}

pub(super) struct Guest<'a> {
    pub(super) machine: Machine,
    pub(super) kernel: &'a Path,
    pub(super) root: &'a Path,
    /// The image of `/job`.
    pub(super) job: Option<&'a Path>,
    pub(super) minutes: u32,
}

impl Guest<'_> {
    /// Shows the console, and tells whether the guest's script succeeded.
    pub(super) fn run(&self) -> Result<bool> {
        let mut qemu = self.command().stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut status = None;
        for line in BufReader::new(qemu.stdout.take().context("no console")?).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).trim_end().to_owned();
            match line.strip_prefix(STATUS) {
                Some(code) => status = Some(code == "0"),
                None => println!("{line}"),
            }
        }
        match (status, qemu.wait()?.code()) {
            (Some(has_passed), _) => Ok(has_passed),
            (_, Some(124)) => bail!("the guest did not end in {} minutes", self.minutes),
            (_, Some(127)) => bail!("QEMU is missing; install qemu-system-x86 and qemu-system-arm"),
            _ => bail!("the guest stopped before its script had ended"),
        }
    }

    fn command(&self) -> Command {
        let systemd = "console=ttyS0 systemd.unit=job.service systemd.show_status=no";
        let (machine, flags) = match self.machine {
            Machine::X86 { uses_kvm: true } => ("x86_64 -accel kvm -cpu host", systemd),
            Machine::X86 { uses_kvm: false } => ("x86_64 -accel tcg -cpu qemu64", systemd),
            Machine::Arm => ("aarch64 -M virt -cpu cortex-a72", "console=ttyAMA0 init=/init"),
        };
        // A comma in a value is written twice.
        let drive = |path: &Path, options: &str| {
            let path = path.to_string_lossy().replace(',', ",,");
            ["-drive".into(), format!("file={path},format=raw,snapshot=on,cache=unsafe,{options}")]
        };
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", &format!("{}m", self.minutes)]);
        qemu.args(format!("qemu-system-{machine}").split(' '));
        qemu.args("-m 3G -nodefaults -nic none -display none -no-reboot -serial stdio".split(' '));
        qemu.arg("-kernel").arg(self.kernel).args(["-append", &format!("{KERNEL_FLAGS} {flags}")]);
        qemu.args(drive(self.root, "if=none,id=root"))
            .args(["-device", "nvme,drive=root,serial=0"]);
        qemu.args(self.job.into_iter().flat_map(|job| drive(job, "if=virtio")));
        qemu
    }
}
