//! Variables on Windows, where case does not matter in a name.

use std::ffi::{OsStr, OsString};

use sbx_env_filter::EnvFilter;
use sbx_policy::{Engine, Plan};

use crate::host::Caller;
use crate::variables::{self, Variables};

/// What Windows programs need and what holds no secret. Without `SystemRoot`, sockets fail.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "PATH", "PATHEXT", "SystemRoot", "SystemDrive", "windir", "ComSpec", "TEMP", "TMP", "OS",
    "NUMBER_OF_PROCESSORS", "PROCESSOR_ARCHITECTURE", "USERNAME", "USERPROFILE", "HOMEDRIVE",
    "HOMEPATH", "APPDATA", "LOCALAPPDATA", "ProgramData", "ProgramFiles", "ProgramFiles(x86)",
    "ProgramW6432", "CommonProgramFiles", "PSModulePath",
];

/// What the Linux sbx sets itself, and a pattern must not replace with the value from Windows.
const SET_BY_LINUX: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "SBX"];

pub(super) fn system(caller: &Caller) -> impl Iterator<Item = (&'static str, &OsStr)> {
    SYSTEM.iter().filter_map(|&name| Some((name, caller.env.get(name)?)))
}

/// Puts the variables of Windows in place of the defaults that only make sense on Unix.
pub(crate) fn add_system_variables(variables: &mut Variables, plan: &Plan, caller: &Caller) {
    if matches!(plan.engine(), Engine::JobObject | Engine::CleanEnv) {
        variables.retain(|name, _| name != "TMPDIR" && name != "PATH");
        variables.extend(system(caller).map(|(name, value)| (name.into(), value.into())));
    }
}

/// Sets what the policy and then the command name, each in place of any other spelling.
fn set_named(
    variables: &mut Variables,
    plan: &Plan,
    caller: &Caller,
    own: &[(OsString, OsString)],
) {
    let written = plan.policy().env().filter_map(|(name, value, _)| match value {
        Some(value) => Some((name, value)),
        None => Some((name, caller.env.get(name.to_str()?)?)),
    });
    for (name, value) in written.chain(own.iter().map(|(name, value)| (&**name, &**value))) {
        // Linux tells `http_proxy` from `HTTP_PROXY`.
        variables
            .retain(|known, _| plan.engine() == Engine::Wsl || !known.eq_ignore_ascii_case(name));
        variables.insert(name.into(), value.into());
    }
}

/// The whole environment of a Windows program. `own` is what its command sets.
pub(super) fn on_host(plan: &Plan, caller: &Caller, own: &[(OsString, OsString)]) -> Variables {
    let mut variables = variables::for_plan(plan, caller, |_| {});
    set_named(&mut variables, plan, caller, own);
    variables
}

/// What the Linux sbx is to add to its own defaults.
pub(super) fn for_wsl(plan: &Plan, caller: &Caller, own: &[(OsString, OsString)]) -> Variables {
    let patterns = plan.policy().pass_env().map(|(pattern, _)| pattern);
    let filter = patterns
        .chain(variables::PORTABLE.iter().copied())
        .fold(EnvFilter::default(), EnvFilter::pass);
    let mut variables = filter.apply(caller.env.iter());
    variables.retain(|name, _| {
        let is_word = name
            .as_encoded_bytes()
            .iter()
            .all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
        is_word && !SET_BY_LINUX.iter().any(|taken| name.eq_ignore_ascii_case(taken))
    });
    set_named(&mut variables, plan, caller, own);
    variables
}
