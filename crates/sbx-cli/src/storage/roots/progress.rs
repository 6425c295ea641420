//! The progress of an image's build. A crate for progress bars would make every run load libm.

use std::cell::RefCell;

use console::Term;
use sbx_rootfs::Progress;

use crate::output::human_bytes;

const BAR_WIDTH: usize = 30;

/// One line that is redrawn, only on a terminal, and that is gone once this is dropped.
#[derive(Default)]
pub(super) struct ProgressLine(RefCell<String>);

impl ProgressLine {
    pub(super) fn show(&self, progress: Progress) {
        self.draw(match progress {
            Progress::Downloading { received, total: Some(total @ 1..) } => {
                let done = received.min(total).saturating_mul(BAR_WIDTH as u64) / total;
                let bar = "=".repeat(done as usize);
                format!("sbx: {progress} [{bar:BAR_WIDTH$}] {}", human_bytes(total))
            }
            Progress::Downloading { received, .. } => {
                format!("sbx: {progress} {}", human_bytes(received))
            }
            _ => format!("sbx: {progress}"),
        });
    }

    fn draw(&self, text: String) {
        let terminal = Term::stderr();
        if *self.0.borrow() != text && terminal.is_term() {
            let _ = terminal.clear_line().and_then(|()| terminal.write_str(&text));
            self.0.replace(text);
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        self.draw(String::new());
    }
}
