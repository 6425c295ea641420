//! Naming the work that has gone with a sandbox.

use std::ffi::OsString;
use std::path::Path;

use sbx_policy::Plan;

/// Tools' folders in the home whose names have no dot.
const OF_TOOLS: &[&str] = &["go", "Library"];

/// The warning for the paths that a command has `left` in folders that were thrown away.
pub(super) fn warning(plan: &Plan, left: &[OsString]) -> Option<String> {
    // Without mounts, only the private home is listed.
    let inside = |path: &OsString| match plan.engine().capabilities().own_mounts {
        true => path.into(),
        false => plan.home().join(Path::new(path).file_name().unwrap_or_default()),
    };
    let is_tools = |path: &Path| {
        let name = path.strip_prefix(plan.home()).map(Path::to_string_lossy).unwrap_or_default();
        name.starts_with('.') && path.parent() == Some(plan.home())
            || OF_TOOLS.contains(&&*name)
            || plan.kept_caches().iter().any(|cache| cache.guest.starts_with(path))
    };
    let lost: Vec<std::path::PathBuf> =
        left.iter().map(inside).filter(|it| !is_tools(it)).collect();
    let what = match &lost[..] {
        [] => return None,
        [only] => format!("{only:?} was"),
        [first, others @ ..] => format!("{first:?} and {} more were", others.len()),
    };
    Some(format!(
        "{what} written outside the project, and went with the sandbox; to keep such files, grant their folder with --write, or use --home NAME"
    ))
}
