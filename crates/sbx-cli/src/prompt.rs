//! Questions for the person at the terminal.

use std::io::{self, IsTerminal, Write};

pub(crate) fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// An empty answer means `default`, and the end of input means no.
pub(crate) fn confirm(question: &str, default: bool) -> bool {
    loop {
        let _ = write!(io::stderr(), "sbx: {question} [{}] ", if default { "Y/n" } else { "y/N" });
        let mut answer = String::new();
        if !io::stdin().read_line(&mut answer).is_ok_and(|length| length > 0) {
            return false;
        }
        match answer.trim().to_lowercase().as_str() {
            "" => return default,
            "y" | "yes" => return true,
            "n" | "no" => return false,
            _ => {}
        }
    }
}
