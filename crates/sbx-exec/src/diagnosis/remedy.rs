//! Each cause and its remedy, in words.

use std::path::Path;

use sbx_detect::host::{ContainerKind, Kernel};
use sbx_policy::{Error, ErrorKind};

use super::cause::Cause;
use super::symptom::Symptom;

const FALLBACK: &str = "The landlock engine needs no namespaces and no change to the host: \
                        --engine landlock.";

/// Where the `.deb` puts [`SBX_PROFILE`], from the root, and the program that this names.
pub(super) const PACKAGED_PROFILE: &str = "usr/share/sbx/apparmor-profile";
const PACKAGED_SBX: &str = "/usr/bin/sbx";

/// The `.deb` installs it as it is.
const SBX_PROFILE: &str = include_str!("apparmor-profile");

const BWRAP_PROFILE: &str = "\
Ubuntu packages a profile for /usr/bin/bwrap. With it, --cow and workspaces on an image still fail, \
since sbx mounts their layers itself; they need the profile for sbx. To load bubblewrap's:

sudo apt-get install apparmor-profiles
sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/
sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict";

pub(super) struct Situation<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) container: Option<ContainerKind>,
    pub(super) symptom: Symptom<'a>,
    pub(super) sbx: &'a Path,
    pub(super) has_package: bool,
}

impl Situation<'_> {
    /// The commands in the error's details can be pasted if left unindented.
    pub(super) fn explain(&self, cause: Cause) -> Error {
        let (message, hint) = (self.message(cause), self.hint(cause));
        let mut details = match cause {
            Cause::Unknown => format!("Error: {message}"),
            _ => format!("Error: {}\nLikely cause: {message}", self.symptom),
        };
        details += &format!("\nRemedy: {hint}");
        let fallback = (!matches!(cause, Cause::Wsl1 | Cause::OldKernel)).then(|| FALLBACK.into());
        for paragraph in self.steps(cause).into_iter().chain(fallback) {
            details += &format!("\n\n{paragraph}");
        }
        let hint = match cause {
            Cause::AppArmorUserns => format!("{hint}, as `sbx doctor` shows"),
            _ => hint,
        };
        Error::new(ErrorKind::EngineUnavailable, message, hint).with_details(Some(&details))
    }

    fn message(&self, cause: Cause) -> String {
        match cause {
            Cause::Wsl1 => "this is WSL 1, which has no Linux kernel to build a sandbox on".into(),
            Cause::MissingNamespace(kind) => {
                format!("this kernel has no {} namespaces", kind.as_str())
            }
            Cause::NamespaceDisabled(kind) => {
                format!("the sysctl user.max_{}_namespaces is 0", kind.as_str())
            }
            Cause::NamespacesExhausted => {
                "too many namespaces exist, or an outer sandbox allows no more".into()
            }
            Cause::UnprivilegedUsernsDisabled => {
                "the sysctl kernel.unprivileged_userns_clone is 0".into()
            }
            Cause::AppArmorUserns => {
                "user namespaces are kept by AppArmor for programs that have a profile".into()
            }
            Cause::AppArmorProfile => format!(
                "the AppArmor profile {} forbids setting up namespaces",
                self.kernel.apparmor_label().unwrap_or_default()
            ),
            Cause::Seccomp if self.container.is_some() => {
                "the container's seccomp profile forbids setting up namespaces".into()
            }
            Cause::Seccomp => "a seccomp filter forbids setting up namespaces".into(),
            Cause::MaskedProc => "parts of /proc are masked, so a fresh one is refused".into(),
            Cause::OldKernel => "this kernel lacks a system call that the engine needs".into(),
            Cause::Unknown => self.symptom.to_string(),
        }
    }

    fn hint(&self, cause: Cause) -> String {
        let is_bwrap = matches!(self.symptom, Symptom::Bwrap(_));
        if let Some(setting) = sysctl_setting(cause) {
            let place = if self.container.is_some() { " on the container's host" } else { "" };
            return format!("run `sudo sysctl -w {setting}`{place}");
        }
        if let Some(change) = self.container.and_then(|kind| container_change(kind, cause)) {
            return change;
        }
        match cause {
            Cause::Wsl1 => "run `wsl --set-version DISTRIBUTION 2` in Windows",
            Cause::MissingNamespace(_) => "boot a kernel that has them, or use --engine landlock",
            Cause::NamespacesExhausted => {
                "end other sandboxes, raise user.max_*_namespaces, or give an outer sbx --allow-nested"
            }
            Cause::AppArmorUserns if is_bwrap => "load the packaged profile for bwrap",
            Cause::AppArmorUserns if self.has_package => "use the package's sbx and its profile",
            Cause::AppArmorUserns => "load a profile for sbx",
            Cause::AppArmorProfile => "allow userns, mount and pivot_root in that profile",
            Cause::Seccomp => {
                "give an outer sbx --allow-nested, or lift the service's RestrictNamespaces= and SystemCallFilter="
            }
            Cause::MaskedProc => {
                "remove the mounts on it, such as a service's ProtectKernelTunables=, or use --engine landlock"
            }
            Cause::OldKernel if !is_bwrap => "use --engine bwrap, or a newer kernel",
            Cause::OldKernel => "use a newer kernel",
            _ => "look for a denial in the kernel's log, or use another engine",
        }
        .into()
    }

    fn steps(&self, cause: Cause) -> Option<String> {
        if let Some(setting) = sysctl_setting(cause) {
            return Some(format!(
                "This applies to every user. To keep it after a restart:\n\n\
                 echo {setting} | sudo tee -a /etc/sysctl.d/60-namespaces.conf"
            ));
        }
        match (cause, self.symptom) {
            (Cause::AppArmorUserns, Symptom::Bwrap(_)) => Some(BWRAP_PROFILE.into()),
            // A profile written by hand would replace the package's.
            (Cause::AppArmorUserns, _) if self.has_package && self.sbx == PACKAGED_SBX => {
                Some("The package's profile is not loaded:\n\nsudo dpkg-reconfigure sbx".into())
            }
            (Cause::AppArmorUserns, _) if self.has_package => Some(format!(
                "The package's profile is for {PACKAGED_SBX}, and this is {:?}. Remove this one, \
                 or put /usr/bin before it in PATH.",
                self.sbx
            )),
            (Cause::AppArmorUserns, _) => Some(sbx_profile(self.sbx)),
            (Cause::Seccomp | Cause::MaskedProc | Cause::AppArmorProfile, _) => {
                let kind = self.container?;
                let is_confined =
                    self.kernel.apparmor_label().is_some_and(|label| label.ends_with("(enforce)"));
                let obstacles = [
                    (Cause::Seccomp, self.kernel.has_seccomp_filter()),
                    (Cause::AppArmorProfile, is_confined),
                    (Cause::MaskedProc, !self.kernel.masked_proc_paths().is_empty()),
                ];
                let others =
                    obstacles.into_iter().filter(|(other, is_on)| *is_on && *other != cause);
                let also = others.filter_map(|(other, _)| container_change(kind, other));
                let also: String =
                    also.map(|change| format!("\nYou may also need to {change}")).collect();
                Some(format!("That weakens the container's own boundary.{also}"))
            }
            _ => None,
        }
    }
}

fn sysctl_setting(cause: Cause) -> Option<String> {
    match cause {
        Cause::NamespaceDisabled(kind) => {
            Some(format!("user.max_{}_namespaces=15000", kind.as_str()))
        }
        Cause::UnprivilegedUsernsDisabled => Some("kernel.unprivileged_userns_clone=1".into()),
        _ => None,
    }
}

/// How to lift one of a container's own restrictions.
fn container_change(kind: ContainerKind, cause: Cause) -> Option<String> {
    let (option, pod_field) = match cause {
        Cause::Seccomp => ("seccomp=unconfined", "seccompProfile.type: Unconfined"),
        Cause::AppArmorProfile => ("apparmor=unconfined", "appArmorProfile.type: Unconfined"),
        Cause::MaskedProc if kind == ContainerKind::Podman => ("unmask=ALL", ""),
        Cause::MaskedProc => ("systempaths=unconfined", "procMount: Unmasked"),
        _ => return None,
    };
    Some(match kind {
        ContainerKind::Kubernetes => {
            format!("set `{pod_field}` in the container's securityContext")
        }
        ContainerKind::Codespaces => {
            format!("add `--security-opt={option}` to runArgs in devcontainer.json")
        }
        _ => format!("start the container with `--security-opt {option}`"),
    })
}

fn sbx_profile(sbx: &Path) -> String {
    format!(
        "\
This lets sbx create user namespaces. Programs that sbx starts inherit the profile. A confining \
engine refuses them new namespaces, but with --allow-nested or any other engine anyone who can run \
sbx gets that right. So does whoever can replace the binary: keep it where only root can write. \
sbx's .deb package does that, and loads the profile. By hand:

sudo tee /etc/apparmor.d/sbx >/dev/null <<'EOF'
{}EOF
sudo apparmor_parser -r /etc/apparmor.d/sbx",
        SBX_PROFILE.replace(PACKAGED_SBX, &apparmor_pattern(sbx))
    )
}

/// A pattern that matches only `path`, and cannot end the string or the here-document around it.
fn apparmor_pattern(path: &Path) -> String {
    let escape = |&byte: &u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/ ._-+".contains(&byte) => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(escape).collect()
}
