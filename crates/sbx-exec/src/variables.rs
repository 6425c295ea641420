//! The environment that a command starts with.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sbx_detect::VENV_MODULE;
use sbx_env_filter::{Decision, EnvFilter};
use sbx_policy::{MountKind, Origin, Plan, Policy};
use sbx_settings::{CERTIFICATE_FILES, NODE_CERTIFICATES};

use crate::certificates;
use crate::host::Caller;

pub(crate) type Variables = BTreeMap<OsString, OsString>;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The defaults that still hold on a system other than the host's.
pub(crate) const PORTABLE: &[&str] =
    &["TERM", "COLORTERM", "NO_COLOR", "TZ", "CI", "NODE_ENV", "GIT_AUTHOR_*", "GIT_COMMITTER_*"];

/// What Windows programs need and what holds no secret. Without `SystemRoot`, sockets fail.
#[rustfmt::skip]
const WINDOWS: &[&str] = &[
    "PATH", "PATHEXT", "SystemRoot", "SystemDrive", "windir", "ComSpec", "TEMP", "TMP", "OS",
    "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "USERNAME", "USERPROFILE", "HOMEDRIVE",
    "HOMEPATH", "APPDATA", "LOCALAPPDATA", "ProgramData", "ProgramFiles", "ProgramFiles(x86)",
    "ProgramW6432", "CommonProgramFiles", "PSModulePath",
];

/// The rules that the user wrote.
fn filter(policy: &Policy) -> EnvFilter {
    let filter =
        policy.pass_env().fold(EnvFilter::default(), |filter, (pattern, _)| filter.pass(pattern));
    policy.env().fold(filter, |filter, (name, value, _)| match value {
        Some(value) => filter.set(name, value),
        None => filter.inherit(name),
    })
}

pub(crate) fn origin(policy: &Policy, name: &OsStr) -> Origin {
    let named = policy.env().filter(|(named, ..)| *named == name).last().map(|(.., origin)| origin);
    let matches =
        |pattern: &str| EnvFilter::default().pass(pattern).decide(name) != Decision::Dropped;
    let matched =
        || policy.pass_env().find(|(pattern, _)| matches(pattern)).map(|(_, origin)| origin);
    named.or_else(matched).cloned().unwrap_or(Origin::Default("the environment"))
}

/// The whole environment: defaults, then what sbx sets, then `by_engine`, then what the user wrote.
pub(crate) fn for_plan(
    plan: &Plan,
    caller: &Caller,
    by_engine: impl FnOnce(&mut Variables),
) -> Variables {
    let policy = plan.policy();
    let is_foreign = plan.root().is_some() || plan.engine().capabilities().oci;
    let defaults = match (policy.passes_default_env(), is_foreign) {
        (false, _) => EnvFilter::default(),
        (true, false) => EnvFilter::with_defaults(),
        (true, true) => {
            PORTABLE.iter().fold(EnvFilter::default(), |filter, name| filter.pass(*name))
        }
    };
    let mut variables = defaults.apply(caller.env.iter());
    if policy.passes_default_env() && !is_foreign {
        let settings =
            crate::settings::of_tools((&caller.env, &caller.user.home), policy, |it, to| {
                it.variables(to)
            })
            .variables;
        let written = filter(policy);
        let unasked =
            settings.into_iter().filter(|(name, _)| written.decide(name) == Decision::Dropped);
        variables.extend(unasked.map(|(name, value)| (name.into(), value)));
    }
    set_by_sbx(&mut variables, plan, caller, is_foreign);
    if let Some(folder) =
        certificates::placed(plan).filter(|_| plan.engine().capabilities().own_mounts)
    {
        trust_certificates(&mut variables, folder);
    }
    by_engine(&mut variables);

    // A pattern such as `*` or `PATH` means "let it through", not "undo the private home".
    let written = filter(policy);
    for (name, value) in written.apply(caller.env.iter()) {
        let is_named = matches!(written.decide(&name), Decision::Set | Decision::Inherited);
        let describes_host = is_foreign && name == "PATH";
        if is_named || !variables.contains_key(&name) && !describes_host {
            variables.insert(name, value);
        }
    }
    if plan.engine().capabilities().own_mounts {
        extend_python_path(&mut variables, plan, &plan.user().home);
    }
    variables
}

pub(crate) fn set(variables: &mut Variables, name: &str, value: impl AsRef<OsStr>) {
    variables.insert(name.into(), value.as_ref().to_owned());
}

/// Points clients at the run's certificates, which the command finds in `folder`.
pub(crate) fn trust_certificates(variables: &mut Variables, folder: &Path) {
    let [all, node, java] = certificates::FILES.map(|name| folder.join(name));
    CERTIFICATE_FILES.iter().for_each(|name| set(variables, name, &all));
    set(variables, NODE_CERTIFICATES, node);
    let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    let separator = if options.is_empty() { "" } else { " " };
    options.extend([OsString::from(separator), java_property("javax.net.ssl.trustStore", &java)]);
}

/// The option that sets Java's property `name`, as `JAVA_TOOL_OPTIONS` takes it.
pub(crate) fn java_property(name: &str, path: &Path) -> OsString {
    let quote = OsStr::new(if path.to_string_lossy().contains('"') { "'" } else { "\"" });
    OsString::from_iter([format!("-D{name}=").as_ref(), quote, path.as_os_str(), quote])
}

fn set_by_sbx(variables: &mut Variables, plan: &Plan, caller: &Caller, is_foreign: bool) {
    let (policy, user) = (plan.policy(), plan.user());
    set(variables, "SBX", "1");
    set(variables, "HOME", &user.home);
    set(variables, "USER", &user.name);
    set(variables, "LOGNAME", &user.name);
    set(variables, "TMPDIR", "/tmp");
    if let Some(socket) = caller.env.path("SSH_AUTH_SOCK").filter(|_| policy.grants_ssh_agent()) {
        set(variables, "SSH_AUTH_SOCK", inside(plan, socket));
    }
    if is_foreign {
        set(variables, "LANG", "C.UTF-8");
    }
    if let Some(path) =
        variables.get(OsStr::new("PATH")).filter(|_| plan.workdir() != plan.project())
    {
        let moved = std::env::join_paths(std::env::split_paths(path).map(|dir| inside(plan, &dir)));
        variables.extend(moved.ok().map(|path| ("PATH".into(), path)));
    }
    let of_image = policy.image_settings().env.iter().filter(|(name, _)| name != "SBX");
    of_image.for_each(|(name, value)| set(variables, name, value));
    // An OCI image brings its own PATH.
    if !plan.engine().capabilities().oci {
        variables.entry("PATH".into()).or_insert_with(|| SYSTEM_PATH.into());
    }
    if plan.root().is_some() {
        set(variables, "APT_CONFIG", Path::new(Plan::IMAGE_FILES).join("apt.conf"));
    }
    // The project is root's, so another real user keeps its own home.
    if policy.is_workspace() && !(policy.maps_users() && user.uid != 0) {
        move_home_to_project(variables, plan, caller);
    }
    // Where HOME is not the generated one, git still has to find the identity.
    let generated = if plan.root().is_some() { Path::new(Plan::IMAGE_FILES) } else { &user.home }
        .join(".gitconfig");
    let is_generated =
        plan.mount_at(&generated).is_some_and(|mount| matches!(mount.kind, MountKind::File { .. }));
    if is_generated && (plan.root().is_some() || policy.is_workspace()) {
        set(variables, "GIT_CONFIG_SYSTEM", generated);
    }
}

/// A workspace keeps its home, and the Python packages that it installs, in the project.
pub(crate) fn move_home_to_project(variables: &mut Variables, plan: &Plan, caller: &Caller) {
    let packages = plan.workdir().join(".packages");
    set(variables, "HOME", plan.workdir());
    set(variables, "PYTHONUSERBASE", &packages);
    // A system that manages its own Python refuses even an install for one user.
    set(variables, "PIP_BREAK_SYSTEM_PACKAGES", "1");
    set(variables, "PYTHONPATH", crate::python::folder(plan).unwrap_or(&packages));
    let of_image = plan.policy().image_settings().env.iter().find(|(name, _)| name == "PYTHONPATH");
    if let Some(((_, own), path)) = of_image.zip(variables.get_mut(OsStr::new("PYTHONPATH"))) {
        path.push(format!(":{own}"));
    }
    set(variables, "PYTHONDONTWRITEBYTECODE", "1");
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        path.extend([OsStr::new(":"), packages.join("bin").as_os_str()]);
    }
    point_at_toolchains(variables, plan, caller);
}

/// Lets tools find their places although `HOME` has moved.
pub(crate) fn point_at_toolchains(variables: &mut Variables, plan: &Plan, caller: &Caller) {
    if plan.policy().exposes_toolchains() {
        for (name, dir) in sbx_detect::relocations(&caller.env, &caller.user.home) {
            variables.entry(name.into()).or_insert_with(|| dir.into());
        }
    }
}

pub(crate) fn of_windows(caller: &Caller) -> impl Iterator<Item = (&'static str, &OsStr)> {
    WINDOWS.iter().filter_map(|&name| Some((name, caller.env.get(name)?)))
}

/// For a command that stays in the host's files: keeps the host's temporary folder, and on
/// Windows its system folders.
pub(crate) fn keep_host_folders(variables: &mut Variables, caller: &Caller) {
    if cfg!(windows) {
        variables.retain(|name, _| name != "TMPDIR" && name != "PATH");
        of_windows(caller).for_each(|(name, value)| set(variables, name, value));
    } else {
        let names = ["TMPDIR", "TEMP", "TMP"].into_iter();
        variables
            .extend(names.filter_map(|name| Some((name.into(), caller.env.get(name)?.into()))));
    }
}

/// Puts the generated `venv` module, which the command finds under `home`, on Python's path. The
/// user's own entries stay in front.
pub(crate) fn extend_python_path(variables: &mut Variables, plan: &Plan, home: &Path) {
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

/// Java's first heap is a 64th of the host's memory, which `RLIMIT_DATA` counts even untouched.
#[cfg(unix)]
pub(crate) fn announce_memory_limit(variables: &mut Variables, rlimit_data: Option<u64>) {
    if let Some(bytes) = rlimit_data {
        let options = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
        let own = std::mem::replace(options, format!("-XX:MaxRAM={bytes} ").into());
        options.push(own);
    }
}

/// Where the host's `path` is inside, if it is in the project.
fn inside(plan: &Plan, path: &Path) -> PathBuf {
    path.strip_prefix(plan.project())
        .map_or_else(|_| path.to_owned(), |rest| plan.workdir().join(rest))
}
