//! A transient systemd scope, delegated to this process.
//!
//! A `cat` keeps the scope alive. It ends when its input closes, however the owner dies, and
//! systemd then removes the scope.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::geteuid;

use crate::hierarchy::Hierarchy;
use crate::limits::Resource;
use crate::{control, group, leaf};

/// Never `PATH`, which may lead into a project that a sandbox can write.
const PROGRAM_DIRS: [&str; 3] = ["/usr/bin", "/bin", "/run/current-system/sw/bin"];
const TIMEOUT: Duration = Duration::from_secs(10);

/// A service manager that can be asked for a scope.
#[derive(Debug, Clone)]
pub(crate) struct Systemd {
    pub(crate) programs: PathBuf,
    /// The runtime directory of the user's manager; `None` for the system's.
    pub(crate) runtime: Option<PathBuf>,
}

impl Systemd {
    pub(crate) fn find() -> Option<Self> {
        Path::new("/run/systemd/system").exists().then_some(())?;
        let runtime = (!geteuid().is_root()).then(|| {
            let usual = || format!("/run/user/{}", geteuid().as_raw()).into();
            PathBuf::from(std::env::var_os("XDG_RUNTIME_DIR").unwrap_or_else(usual))
        });
        if runtime.as_ref().is_some_and(|dir| !dir.join("systemd/private").exists()) {
            return None;
        }
        let programs = PROGRAM_DIRS.iter().map(PathBuf::from);
        let programs = programs.into_iter().find(|dir| dir.join("systemd-run").exists())?;
        Some(Self { programs, runtime })
    }

    /// Many distributions give users the memory and pids controllers but not cpu.
    pub(crate) fn check_delegates(
        &self,
        tree: &Hierarchy,
        resource: Resource,
    ) -> Result<(), String> {
        let manager = user_manager(tree);
        let known = self.runtime.is_some() && manager.exists();
        if known && !control::lists(&manager, "cgroup.controllers", resource) {
            let name = resource.controller();
            return Err(format!("user@.service lacks {name} in its Delegate= setting"));
        }
        Ok(())
    }

    /// Only systemd can move a process from a login into the user's manager, and it takes that
    /// request only over the user's bus.
    pub(crate) fn check_can_move(&self, tree: &Hierarchy) -> Result<(), String> {
        let has_bus = self.runtime.as_ref().is_none_or(|dir| dir.join("bus").exists());
        if has_bus || tree.own.starts_with(user_manager(tree)) {
            return Ok(());
        }
        Err("this login has no user bus to ask systemd over (the dbus-user-session package)".into())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        // Its own process group keeps a Ctrl-C from ending the scope early.
        command.env_clear().current_dir("/").process_group(0);
        if let Some(runtime) = &self.runtime {
            command.arg("--user").env("XDG_RUNTIME_DIR", runtime);
        }
        command
    }
}

fn user_manager(tree: &Hierarchy) -> PathBuf {
    let uid = geteuid().as_raw();
    tree.mount.join(format!("user.slice/user-{uid}.slice/user@{uid}.service"))
}

#[derive(Debug)]
pub(crate) struct Scope {
    pub(crate) dir: PathBuf,
    systemd: Systemd,
    unit: String,
    holder: Child,
}

impl Scope {
    pub(crate) fn start(systemd: &Systemd, hierarchy: &Hierarchy) -> Result<Self, String> {
        let unit = format!("{}.scope", group::unique_name());
        let holder = systemd
            .command("systemd-run")
            .args(["--scope", "--quiet", "--collect", "--no-ask-password"])
            .args(["--property=Delegate=yes", &format!("--unit={unit}"), "--"])
            .args([&systemd.programs.join("cat"), Path::new("/proc/self/cgroup"), Path::new("-")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(|error| control::failure("run", Path::new("systemd-run"), error))?;
        let mut scope = Self { dir: PathBuf::new(), systemd: systemd.clone(), unit, holder };
        let group = scope.await_group().map_err(|why| format!("systemd made no scope: {why}"))?;
        let dir = hierarchy.directory(Path::new(&group)).filter(|dir| dir.ends_with(&scope.unit));
        scope.dir = dir.ok_or(format!("systemd put the scope out of reach, at {group}"))?;
        leaf::move_to_leaf(&scope.dir, scope.holder.id())?;
        // Survivors of a killed run would keep its scope alive.
        for sibling in scope.dir.parent().into_iter().flat_map(group::runs) {
            group::collect_orphans(&sibling);
        }
        Ok(scope)
    }

    fn await_group(&mut self) -> Result<String, String> {
        let streams = self.holder.stdout.take().zip(self.holder.stderr.take());
        let (output, mut errors) = streams.ok_or("its output is closed")?;
        let (sender, receiver) = mpsc::channel();
        let read = move || {
            let mut lines = BufReader::new(output).lines().map_while(Result::ok);
            let group = lines.find_map(|line| line.strip_prefix("0::").map(str::to_owned));
            let _ = sender.send(group.ok_or_else(|| {
                let mut said = String::new();
                let _ = errors.read_to_string(&mut said);
                said.trim().to_owned()
            }));
        };
        let reader = std::thread::Builder::new().spawn(read).map_err(|error| error.to_string())?;
        let answer = receiver.recv_timeout(TIMEOUT).map_err(|_| "it did not answer")?;
        // The caller may need to be single-threaded again.
        let _ = reader.join();
        answer
    }

    /// Has systemd move `pid` into `group`, a child of the scope.
    pub(crate) fn attach(&self, group: &Path, pid: u32) -> Result<(), String> {
        let output = (self.systemd.command("busctl"))
            .arg(format!("--timeout={}", TIMEOUT.as_secs()))
            .args(["call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"])
            .args(["org.freedesktop.systemd1.Manager", "AttachProcessesToUnit", "ssau", &self.unit])
            .arg(Path::new("/").join(group.file_name().unwrap_or_default()))
            .args(["1", &pid.to_string()])
            .output()
            .map_err(|error| control::failure("run", Path::new("busctl"), error))?;
        let said = String::from_utf8_lossy(&output.stderr);
        output.status.success().then_some(()).ok_or(format!("systemd refused: {}", said.trim()))
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        let _ = self.holder.kill();
        let _ = self.holder.wait();
    }
}
