//! Ending an instance whose owner cannot be asked to.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;
use sbx_exec::Instance;

/// How long an owner may take over a question that costs it nothing.
pub(super) const PATIENCE: Duration = Duration::from_secs(6);

/// Asked of the kernel: the recorded number may be from another PID namespace.
fn listening_on(socket: &str) -> Option<Pid> {
    let stream = UnixStream::connect(socket).ok()?;
    #[cfg(target_os = "linux")]
    let pid = getsockopt(&stream, sockopt::PeerCredentials).ok()?.pid();
    #[cfg(not(target_os = "linux"))]
    let pid = getsockopt(&stream, sockopt::LocalPeerPid).ok()?;
    (pid > 0).then(|| Pid::from_raw(pid))
}

/// Wakes the owner if it is suspended, kills it if it stays silent, and tells whether it did that.
pub(super) fn kill_if_silent(socket: &str, instance: &Instance) -> bool {
    let Some(owner) = listening_on(socket) else { return false };
    let _ = kill(owner, Signal::SIGCONT);
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        let asked = Instant::now();
        // The question gives up by itself. A quick failure is a refusal, or an owner that is ending.
        if instance.warnings().is_ok() || asked.elapsed() < Duration::from_secs(1) {
            return false;
        }
    }
    kill(owner, Signal::SIGKILL).is_ok()
}

/// Stops `instance` once its `socket` is removed, since nobody could see or stop it then.
#[cfg(target_os = "linux")]
pub(super) fn stop_when_unreachable(
    socket: std::path::PathBuf,
    instance: std::sync::Weak<Instance>,
) {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
    let watch = move || -> Option<()> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC).ok()?;
        let watched = inotify.add_watch(socket.parent()?, AddWatchFlags::IN_DELETE);
        (watched.is_ok() || !socket.exists()).then_some(())?;
        let inode = || socket.metadata().map(|it| std::os::unix::fs::MetadataExt::ino(&it)).ok();
        let own = inode();
        while own.is_some() && inode() == own {
            if inotify.read_events().is_err_and(|cause| cause != nix::Error::EINTR) {
                return None;
            }
        }
        instance.upgrade()?.stop().ok()
    };
    let _ = std::thread::Builder::new().name("sbx".into()).spawn(watch);
}
