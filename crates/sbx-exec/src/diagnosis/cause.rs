//! From a failure and the host's state to its likely cause.

use nix::errno::Errno::{self, EACCES, EINVAL, ENOSPC, ENOSYS, EPERM};
use sbx_detect::host::{Kernel, Namespace};
use sbx_launch::unix::Step;

/// Why a sandbox could not be set up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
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

impl Cause {
    pub(super) fn of(kernel: &Kernel, step: Step, errno: Errno) -> Option<Self> {
        let mut kinds = Namespace::ALL.iter().copied();
        let seccomp = kernel.has_seccomp_filter().then_some(Cause::Seccomp);
        match (step, errno) {
            (Step::Namespaces, ENOSPC) => kinds
                .find(|kind| kernel.max_namespaces(*kind) == Some(0))
                .map(Cause::NamespaceDisabled)
                .or(Some(Cause::NamespacesExhausted)),
            // An empty list only means that /proc cannot be read.
            (Step::Namespaces, EINVAL) if !kernel.namespaces().is_empty() => {
                kinds.find(|kind| !kernel.namespaces().contains(kind)).map(Cause::MissingNamespace)
            }
            (Step::Namespaces, EPERM)
                if kernel.unprivileged_userns_clone() == Some(false) && !kernel.has_sys_admin() =>
            {
                Some(Cause::UnprivilegedUsernsDisabled)
            }
            // A filter answers before AppArmor is asked.
            (Step::Namespaces, EPERM) => seccomp.or_else(|| apparmor(kernel)),
            (Step::Proc, EPERM) if !kernel.masked_proc_paths().is_empty() => {
                Some(Cause::MaskedProc)
            }
            (Step::Root | Step::Proc, EPERM) => {
                apparmor(kernel).filter(|cause| *cause == Cause::AppArmorUserns).or(seccomp)
            }
            (_, EPERM | EACCES) => apparmor(kernel),
            (_, ENOSYS) => seccomp.or(Some(Cause::OldKernel)),
            _ => None,
        }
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
