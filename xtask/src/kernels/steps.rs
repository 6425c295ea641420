//! What a guest runs for each host that it plays.

use std::ffi::OsStr;

use super::Kernels;
use super::host::Host;

/// Tests that make namespaces or name the native engine themselves.
const NEED_NATIVE: [&str; 2] = ["early_start::", "views::"];

/// Tests that take long under emulation, or that need more than the small guest has.
const NOT_QUICK: [&str; 0] = [];

/// Lines of bash, for the functions of `guest.sh`.
pub(super) fn script(task: &Kernels, host: Host) -> String {
    let engines = host.engines();
    let subjects = match task.quick && task.script.is_none() && task.test.is_none() {
        true => engines.first().copied().unwrap_or_default().to_owned(),
        false => engines.iter().map(|name| format!("{name},{name}-instance,")).collect(),
    };
    let told = format!(
        "export SBX_TEST_CONFINING='{}' SBX_TEST_ENGINES={subjects} SBX_TEST_LANDLOCK_ABI={}",
        engines.join(" "),
        host.landlock_abi()
    );
    let steps = match (&task.script, &task.test) {
        (Some(script), _) => {
            vec![format!("(. ./{}) || failed=1", quote(script.file_name().unwrap_or_default()))]
        }
        (_, Some(test)) => {
            let args: Vec<_> = task.args.iter().map(quote).collect();
            vec![format!("check login ./{} {}", quote(test), args.join(" "))]
        }
        _ => suites(task.quick, host),
    };
    format!("{told}\n{}\n", steps.join("\n"))
}

fn suites(is_quick: bool, host: Host) -> Vec<String> {
    let mut steps = vec![
        "check login ./guest --ignored".to_owned(),
        "check login_without_bus ./guest --ignored limits::".into(),
        "check service ./guest --ignored limits::".into(),
    ];
    // Root always has namespaces.
    steps.extend((!host.is_barred).then(|| "check ./guest --ignored choice:: day::".into()));
    let engines = host.engines();
    let skipped = ["in_docker::"]
        .into_iter()
        .chain(NEED_NATIVE.into_iter().filter(|_| !engines.contains(&"native")))
        .chain(NOT_QUICK.into_iter().filter(|_| is_quick));
    let skips: String = skipped.map(|name| format!(" --skip {name}")).collect();
    let no_skip = if is_quick { "env SBX_TEST_NO_SKIP=1 " } else { "" };
    steps.extend(
        (!engines.is_empty()).then(|| format!("check login {no_skip}./conformance{skips}")),
    );
    steps
}

pub(super) fn quote(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
