//! Variables on Windows, where case does not matter in a name.

use std::ffi::{OsStr, OsString};

use sbx_env_filter::EnvFilter;
use sbx_policy::Plan;

use crate::host::Caller;
use crate::variables::{self, Variables};

/// What the Linux sbx sets itself, and a pattern must not replace with the value from Windows.
const SET_BY_LINUX: &[&str] = &["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "SBX"];

/// Sets what the policy and then the command name, each in place of any other spelling.
pub(super) fn set_named(
    variables: &mut Variables,
    plan: &Plan,
    caller: &Caller,
    own: &[(OsString, OsString)],
    is_same: fn(&OsStr, &OsStr) -> bool,
) {
    let written = plan.policy().env().filter_map(|(name, value, _)| match value {
        Some(value) => Some((name, value)),
        None => Some((name, caller.env.get(name.to_str()?)?)),
    });
    for (name, value) in written.chain(own.iter().map(|(name, value)| (&**name, &**value))) {
        variables.retain(|known, _| !is_same(known, name));
        variables.insert(name.into(), value.into());
    }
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
    // Linux tells `http_proxy` from `HTTP_PROXY`.
    set_named(&mut variables, plan, caller, own, OsStr::eq);
    variables
}
