//! Asking a program of the host, which may never answer.

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

/// The last line that the program printed, if it ended in time.
pub(super) enum Reply {
    Answer(String),
    Failure(String),
    TimedOut,
}

/// The output goes to files: a pipe would stay open for as long as any child of the client lives.
pub(super) fn run(command: &mut Command, scratch: &Path) -> io::Result<Reply> {
    let (stdout, stderr) = (tempfile::tempfile_in(scratch)?, tempfile::tempfile_in(scratch)?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let (mut client, began) = (command.spawn()?, Instant::now());
    let status = loop {
        match client.try_wait()? {
            Some(status) => break status,
            None if began.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(5)),
            None => {
                client.kill()?;
                return client.wait().map(|_| Reply::TimedOut);
            }
        }
    };
    let (mut file, mut said) = (if status.success() { stdout } else { stderr }, Vec::new());
    file.rewind()?;
    file.take(4096).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    Ok(match said.lines().map(str::trim).rfind(|line| !line.is_empty()) {
        Some(line) if status.success() => Reply::Answer(line.into()),
        Some(line) => Reply::Failure(line.into()),
        None => Reply::Failure(format!("its client said nothing ({status})")),
    })
}
