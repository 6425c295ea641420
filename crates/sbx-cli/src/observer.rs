//! What `sbx-project` reports, on standard error.

use sbx_exec::Error;
use sbx_project::{Context, Observer};

use crate::{output, telemetry};

struct Stderr;

/// This process, as a caller of `sbx-project`.
pub(crate) fn context() -> Result<Context, Error> {
    Context::current(Stderr)
}

impl Observer for Stderr {
    fn notice(&self, text: &str) {
        output::say(text);
    }

    /// One line that is redrawn, only on a terminal. A crate for progress bars would make every
    /// run load libm.
    #[cfg(unix)]
    fn progress(&self, progress: Option<sbx_rootfs::Progress>) {
        static SHOWN: std::sync::Mutex<String> = std::sync::Mutex::new(String::new());
        let text = progress.map(progress_line).unwrap_or_default();
        let terminal = console::Term::stderr();
        if let Ok(mut shown) = SHOWN.lock()
            && *shown != text
            && terminal.is_term()
        {
            let _ = terminal.clear_line().and_then(|()| terminal.write_str(&text));
            *shown = text;
        }
    }

    fn trace_variables(&self) -> Vec<(&'static str, String)> {
        telemetry::variables()
    }
}

#[cfg(unix)]
fn progress_line(progress: sbx_rootfs::Progress) -> String {
    use sbx_rootfs::Progress::Downloading;
    const BAR_WIDTH: usize = 30;
    match progress {
        Downloading { received, total: Some(total @ 1..) } => {
            let done = received.min(total).saturating_mul(BAR_WIDTH as u64) / total;
            let bar = "=".repeat(done as usize);
            format!("sbx: {progress} [{bar:BAR_WIDTH$}] {}", output::human_bytes(total))
        }
        Downloading { received, .. } => {
            format!("sbx: {progress} {}", output::human_bytes(received))
        }
        _ => format!("sbx: {progress}"),
    }
}
