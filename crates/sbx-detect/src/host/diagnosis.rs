//! From a failure and the host's state to its likely cause.

use std::path::Path;

use super::failure::{EACCES, EINVAL, ENOSPC, ENOSYS, EPERM};
use super::remedy::Situation;
use super::{Diagnosis, Failure, Kernel, Namespace, Step, Wsl};
use crate::Environment;

/// Why a sandbox could not be set up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Cause {
    /// This is WSL 1.
    Wsl1,
    /// The kernel was built without this kind of namespace.
    MissingNamespace(Namespace),
    /// The sysctl that limits this kind of namespace is zero.
    NamespaceDisabled(Namespace),
    /// Too many namespaces exist, or they are nested too deeply.
    NamespacesExhausted,
    /// The sysctl `kernel.unprivileged_userns_clone` is zero.
    UnprivilegedUsernsDisabled,
    /// AppArmor keeps user namespaces from programs without a profile.
    AppArmorUserns,
    /// The AppArmor profile that confines this process, such as Docker's.
    AppArmorProfile,
    /// A seccomp filter, such as Docker's.
    Seccomp,
    /// Parts of `/proc` are mounted over.
    MaskedProc,
    /// The kernel lacks a system call.
    OldKernel,
    /// Nothing on this host explains it.
    Unknown,
}

/// The likely cause of `failure` and its narrowest remedy. `sbx` is the real path of the binary.
#[doc(hidden)]
pub fn diagnose(root: &Path, env: &Environment, failure: Failure<'_>, sbx: &Path) -> Diagnosis {
    let kernel = Kernel::read(root);
    let cause = match failure.step_and_errno() {
        _ if super::wsl(root, env) == Some(Wsl::V1) => Cause::Wsl1,
        Some((step, errno)) => cause(&kernel, step, errno).unwrap_or(Cause::Unknown),
        None => Cause::Unknown,
    };
    let container = super::container(root, env).map(|container| container.kind());
    Situation { kernel: &kernel, container, failure, sbx }.explain(cause)
}

fn cause(kernel: &Kernel, step: Step, errno: i32) -> Option<Cause> {
    let mut kinds = Namespace::ALL.iter().copied();
    let seccomp = kernel.has_seccomp_filter().then_some(Cause::Seccomp);
    match (step, errno) {
        (Step::CreateNamespaces, ENOSPC) => kinds
            .find(|kind| kernel.max_namespaces(*kind) == Some(0))
            .map(Cause::NamespaceDisabled)
            .or(Some(Cause::NamespacesExhausted)),
        // An empty list only means that /proc cannot be read.
        (Step::CreateNamespaces, EINVAL) if !kernel.namespaces().is_empty() => {
            kinds.find(|kind| !kernel.namespaces().contains(kind)).map(Cause::MissingNamespace)
        }
        (Step::CreateNamespaces, EPERM)
            if kernel.unprivileged_userns_clone() == Some(false) && !kernel.has_sys_admin() =>
        {
            Some(Cause::UnprivilegedUsernsDisabled)
        }
        // A filter answers before AppArmor is asked.
        (Step::CreateNamespaces, EPERM) => seccomp.or_else(|| apparmor(kernel)),
        (Step::MountProc, EPERM) if !kernel.masked_proc_paths().is_empty() => {
            Some(Cause::MaskedProc)
        }
        (Step::Mount | Step::MountProc, EPERM) => {
            apparmor(kernel).filter(|cause| *cause == Cause::AppArmorUserns).or(seccomp)
        }
        (_, EPERM | EACCES) => apparmor(kernel),
        (_, ENOSYS) => seccomp.or(Some(Cause::OldKernel)),
        _ => None,
    }
}

fn apparmor(kernel: &Kernel) -> Option<Cause> {
    // The restriction moves a process without a profile into `unprivileged_userns`.
    match kernel.apparmor_label().filter(|label| !label.starts_with("unprivileged_userns")) {
        Some(label) => label.ends_with("(enforce)").then_some(Cause::AppArmorProfile),
        None => (kernel.apparmor_restricts_userns() == Some(true) && !kernel.has_sys_admin())
            .then_some(Cause::AppArmorUserns),
    }
}
