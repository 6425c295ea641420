//! What a guest runs for each host that it plays.

use std::ffi::OsStr;

use super::Kernels;
use super::host::Host;

/// Conformance tests that take long under emulation, for what they show of a kernel.
const SLOW: &str = "git:: git_day:: held:: hints:: paths:: settings:: \
    streams::captured without_namespaces::a_file without_namespaces::the_private";

/// Those that need more than the small guest has.
const NEED_TOOLS: &str = "::java_ ::npm_ ::postgresql_ ::tmux_ tools::a_venv tools::cargo";

/// Those that keep a cache, or use `--cow`.
const NEED_OVERLAYS: &str =
    "caches:: files::a_cache_is_writable held::what_a_plain_run terminal::a_person_hears";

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
    if host.engines().is_empty() {
        return steps;
    }
    let skips: String = left_out(is_quick, host).map(|name| format!(" --skip {name}")).collect();
    let restricted = if host.is_barred { "SBX_TEST_RESTRICTED_HOST=1 " } else { "" };
    steps.push(format!("check login env SBX_TEST_NO_SKIP=1 {restricted}./conformance{skips}"));
    steps
}

fn left_out(is_quick: bool, host: Host) -> impl Iterator<Item = &'static str> {
    let has_native = host.engines().contains(&"native");
    let rules = [
        (true, "in_docker::"),
        // Its pace is a real machine's, so under emulation it is a matter of luck.
        (is_quick, "guards::saves_during"),
        (is_quick, SLOW),
        (is_quick, NEED_TOOLS),
        // These choose their engines themselves.
        (!has_native, "early_start::"),
        (!has_native || is_quick, "views::"),
        (!host.kernel.is_at_least([5, 11]), NEED_OVERLAYS),
    ];
    rules.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| names.split(' '))
}

pub(super) fn quote(word: impl AsRef<OsStr>) -> String {
    format!("'{}'", word.as_ref().to_string_lossy().replace('\'', r"'\''"))
}
