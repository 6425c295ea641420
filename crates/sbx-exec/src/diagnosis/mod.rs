//! Why this host refuses to set up namespaces, and the narrowest remedy.

mod bwrap_error;
mod cause;
mod remedy;
mod symptom;
#[cfg(test)]
mod tests;

use std::path::Path;

pub(crate) use bwrap_error::{BwrapError, Fault, Retry};
pub(crate) use cause::Cause;
use remedy::Situation;
use sbx_detect::Environment;
use sbx_detect::host::{self, Kernel, Wsl};
use sbx_policy::Error;
pub(crate) use symptom::Symptom;

/// The likely cause of `symptom`, and the error that explains it. `root` is `/` outside tests, and
/// `sbx` is the real path of the binary.
pub(crate) fn diagnose(
    root: &Path,
    env: &Environment,
    symptom: Symptom<'_>,
    sbx: &Path,
) -> (Cause, Error) {
    let kernel = Kernel::read(root);
    let cause = match symptom.step_and_errno() {
        _ if host::wsl(root, env) == Some(Wsl::V1) => Cause::Wsl1,
        Some((step, errno)) => Cause::of(&kernel, step, errno).unwrap_or(Cause::Unknown),
        None => Cause::Unknown,
    };
    let container = host::container(root, env).map(|container| container.kind());
    let has_package = root.join(remedy::PACKAGED_PROFILE).exists();
    (cause, Situation { kernel: &kernel, container, symptom, sbx, has_package }.explain(cause))
}
