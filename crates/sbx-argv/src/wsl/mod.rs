//! Running the Linux sbx through `wsl.exe`.
//!
//! Windows paths are handled as text, so all of this works on any host.
//!
//! ```
//! use sbx_argv::wsl::Distribution;
//!
//! // What `wsl.exe` prints when it is given `Distribution::PROBE`.
//! let answer = "kernel=6.6.87.2-microsoft-standard-WSL2\nname=Ubuntu\ndrive=/mnt/c/\n\
//!               path=/usr/bin:/mnt/c/Windows\nsbx=/usr/bin/sbx\n";
//! let ubuntu = Distribution::from_probe(answer.as_bytes(), b"")?;
//! assert_eq!(ubuntu.path(r"D:\src\app")?, "/mnt/d/src/app");
//! # Ok::<(), sbx_policy::Error>(())
//! ```

mod distribution;
mod flags;
mod paths;
mod run;

pub use distribution::{Distribution, decode};
pub use run::{Invocation, Program, Run};
use sbx_policy::{Error, ErrorKind};

fn cannot_pass(what: impl std::fmt::Display, hint: &str) -> Error {
    Error::new(ErrorKind::Unenforceable, format!("the wsl engine cannot pass on {what}"), hint)
}

/// `wsl.exe` turns UTF-16 into UTF-8, which would alter a lone surrogate.
fn text(text: &std::ffi::OsStr) -> Result<&str, Error> {
    text.to_str()
        .ok_or_else(|| cannot_pass("text that is not valid Unicode", "rename or encode it"))
}
