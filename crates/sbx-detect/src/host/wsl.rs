//! Whether this Linux runs under Windows.

use std::path::Path;

use crate::Environment;

/// A version of the Windows Subsystem for Linux.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wsl {
    /// An imitation of Linux's system calls, on which no sandbox can be built.
    V1,
    /// A real kernel in a virtual machine.
    V2,
}

/// The version of WSL that this process runs on, if any.
pub fn wsl(root: &Path, env: &Environment) -> Option<Wsl> {
    let release = super::kernel_release(root)?;
    if release.contains("WSL2") || release.contains("microsoft-standard") {
        Some(Wsl::V2)
    } else if release.ends_with("-Microsoft") {
        Some(Wsl::V1)
    } else {
        // Only version 2 can boot a custom kernel.
        env.get("WSL_DISTRO_NAME").map(|_| Wsl::V2)
    }
}
