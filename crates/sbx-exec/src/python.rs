//! Putting the generated `venv` module on Python's path, where the plan has one.

use std::ffi::OsStr;
use std::path::Path;

use sbx_detect::VENV_MODULE;
use sbx_policy::{MountKind, Plan};

use crate::variables::Variables;

/// `home` is where the command finds the generated files. The user's own entries stay in front.
pub(crate) fn extend_path(variables: &mut Variables, plan: &Plan, home: &Path) {
    let is_generated = plan.mounts().iter().any(|mount| {
        matches!(mount.kind, MountKind::File { .. }) && mount.guest.ends_with(VENV_MODULE)
    });
    if is_generated && plan.root().is_none() && !plan.engine().capabilities().oci {
        let mut folder = home.join(VENV_MODULE);
        folder.pop();
        let path = variables.entry("PYTHONPATH".into()).or_default();
        let separator = OsStr::new(if path.is_empty() { "" } else { ":" });
        path.extend([separator, folder.as_os_str()]);
    }
}
