//! Tests that need a program which may be missing.

use std::io::Write;
use std::path::{Path, PathBuf};

/// The `PATH` of every scene. The caller's own may lead where an ordinary user cannot go.
pub const SYSTEM_PATH: &str = if cfg!(target_os = "macos") {
    "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
} else {
    "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
};

/// Says that the running test is skipped, or fails it if `SBX_TEST_NO_SKIP` is set.
pub fn skip(needed: &str) {
    report_skip(needed, true);
}

/// The same for what an ordinary user may lack: only as root does it fail the test.
pub fn skip_privileged(needed: &str) {
    report_skip(needed, nix::unistd::geteuid().is_root());
}

fn report_skip(needed: &str, is_avoidable: bool) {
    let line =
        format!("SKIPPED {}: needs {needed}\n", std::thread::current().name().unwrap_or("a test"));
    assert!(!is_avoidable || std::env::var_os("SBX_TEST_NO_SKIP").is_none(), "{line}");
    // Written directly, because the harness hides what a passing test prints.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Where a scene finds `name`.
pub fn find_program(name: &str) -> Option<PathBuf> {
    SYSTEM_PATH.split(':').map(|dir| Path::new(dir).join(name)).find(|path| path.is_file())
}

/// Whether a scene finds all of `names`. If not, the test is reported as skipped.
#[must_use]
pub fn has_programs(names: &[&str]) -> bool {
    names.iter().find(|name| find_program(name).is_none()).inspect(|name| skip(name)).is_none()
}
