//! Processes in the background, and finding the ones that a test has started.

use std::hash::{BuildHasher, RandomState};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Ran;

/// Only a test that is failing waits this long.
const TIMEOUT: Duration = Duration::from_secs(60);

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_at_most(TIMEOUT, what, condition);
}

#[track_caller]
fn wait_at_most(timeout: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < timeout, "gave up waiting until {what}");
        // Less often with time, or a crowd of waiters would take the cores from what it waits for.
        std::thread::sleep(Duration::from_millis(5).max(began.elapsed() / 32));
    }
}

/// Waits until a file that is written gets a later time than the present: file times are coarse.
pub fn wait_for_clock_tick() {
    let now = SystemTime::now();
    let file_time = || tempfile::tempfile()?.metadata()?.modified();
    wait_until("the clock ticks", || file_time().expect("a scratch file") > now);
}

/// A number that no other process has in its command line, and that `sleep` takes as two minutes.
pub fn marker() -> String {
    format!("120.{:09}", RandomState::new().hash_one(0) % 1_000_000_000)
}

/// The ids of the living processes whose command line holds `marker`.
pub fn processes_with(marker: &str) -> Vec<i32> {
    if !cfg!(target_os = "linux") {
        let listing =
            Command::new("pgrep").args(["-f", marker]).output().expect("pgrep starts").stdout;
        return String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(|pid| pid.parse().ok())
            .collect();
    }
    let pids = std::fs::read_dir("/proc")
        .expect("/proc is there")
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_marked = |pid: &i32| {
        std::fs::read(format!("/proc/{pid}/cmdline"))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains(marker))
    };
    pids.filter(is_marked).collect()
}

/// A process that is killed when this is dropped.
#[derive(Debug)]
pub struct Background(Option<Child>);

impl Background {
    /// Starts `command`, collecting its output, which must fit in a pipe.
    pub fn start(command: &mut Command) -> Self {
        Self::from(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .expect("the program starts"),
        )
    }

    /// The process.
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().expect("it has not been waited for")
    }

    /// Sends it a signal, named like `SIGTERM`.
    pub fn signal(&mut self, name: &str) {
        let signal: Signal = name.parse().expect("a signal's name");
        kill(Pid::from_raw(self.child().id() as i32), signal).expect("the process exists");
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn finish(self) -> Ran {
        self.finish_within(TIMEOUT)
    }

    /// As [`finish`](Self::finish), for a process that may take up to `timeout`.
    #[track_caller]
    pub fn finish_within(mut self, timeout: Duration) -> Ran {
        wait_at_most(timeout, "the process ends", || {
            self.child().try_wait().is_ok_and(|status| status.is_some())
        });
        let (child, (sender, output)) = (self.0.take().expect("it is there"), mpsc::channel());
        std::thread::spawn(move || sender.send(child.wait_with_output()));
        let output = output.recv_timeout(timeout).expect("no leftover holds its pipes");
        Ran::of("a background process".into(), &output.expect("its output is read"))
    }
}

impl From<Child> for Background {
    fn from(child: Child) -> Self {
        Self(Some(child))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
