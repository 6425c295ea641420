//! The engines that use Landlock, as they are on older kernels.

use sbx_testkit::{Run, has_programs};

use crate::case::Need::OneShot;
use crate::case::{Case, Need, conform};

pub(crate) const LANDLOCK: &[&str] = &["landlock"];
pub(crate) const NAMESPACES: &[&str] = &["native", "bwrap"];
/// More than any kernel has.
pub(crate) const NEWEST: u32 = 99;

/// Runs `test` on those of `engines` that meet `needs`, with the kernel's ABI capped at each of
/// `abis`. The rules are then exactly those that such a kernel would get.
pub(crate) fn on_abis(engines: &[&str], needs: &[Need], abis: &[u32], test: impl Fn(&Case, u32)) {
    if !has_programs(&["cc", "python3"]) {
        return;
    }
    conform(needs, |case| {
        if !engines.contains(&case.subject.engine) || case.subject.is_old {
            return;
        }
        case.file("outside/abi.c", include_str!("abi.c"));
        case.host("cc -shared -fPIC -o ../../abi.so ../../outside/abi.c").ok();
        case.set_env("LD_PRELOAD", case.path("abi.so"));
        for &abi in abis {
            println!("at ABI {abi}");
            case.set_env("SBX_TEST_ABI", abi.to_string());
            test(case, abi);
        }
    });
}

/// Runs a Python program, in which `attempt(action)` gives `ok` or the name of the error.
pub(crate) fn python(case: &Case, flags: &[&str], program: &str) -> sbx_testkit::Ran {
    case.file("home/project/inside.py", [include_str!("attempt.py"), program].concat());
    case.line(flags).args(["--", "python3", "inside.py"]).run()
}

const TRUNCATIONS: &str = r#"
libc = ctypes.CDLL(None, use_errno=True)
def openat2(path, flags):
    if libc.syscall(437, -100, path.encode(), struct.pack("QQQ", flags, 0, 0), ctypes.c_size_t(24)) < 0:
        raise OSError(ctypes.get_errno(), "")
for path in ["../../outside/file", "../../readable/file", "link"]:
    for cut in [
        lambda: os.truncate(path, 0),
        lambda: os.truncate(f"/proc/self/fd/{os.open(path, os.O_PATH)}", 0),
        *[lambda mode=mode: os.open(path, mode | os.O_TRUNC) for mode in range(4)],
        *[lambda mode=mode: openat2(path, mode | os.O_TRUNC) for mode in range(4)],
    ]:
        print(attempt(cut))"#;

#[test]
fn no_file_outside_the_grants_can_be_truncated() {
    on_abis(LANDLOCK, &[], &[1, 2, 3, NEWEST], |case, _| {
        let files = ["outside/file", "readable/file"].map(|name| case.file(name, "whole"));
        case.host("ln -sf ../../outside/file link").ok();
        let answers = python(case, &["--read", &case.text("readable")], TRUNCATIONS).ok();
        assert!(answers.lines().count() == 30 && !answers.contains("ok"), "{answers}");
        files.iter().for_each(|file| assert_eq!(case.read(file), "whole"));
        let on_host = case.host("python3 inside.py").ok();
        assert_eq!(on_host, ["ok"; 30].join("\n"));
    });
}

#[test]
fn the_commands_own_files_can_be_truncated() {
    const PROGRAM: &str = r#"
open("a", "w").write("whole"); os.truncate("a", 2); print(open("a").read())
os.truncate(f"/proc/self/fd/{os.open('a', os.O_RDONLY)}", 1); print(open("a").read())
os.mkdir(os.environ["TMPDIR"] + "/d"); os.chdir(os.environ["TMPDIR"] + "/d"); open("b", "w")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for path, length in [("b", 9), ("b", -1), ("b", 2 << 20), (".", 0), ("none", 0), ("", 0)]:
    print(attempt(lambda: os.truncate(path, length)))"#;
    on_abis(LANDLOCK, &[], &[2, NEWEST], |case, _| {
        let answers = python(case, &["--max-file-size", "1m"], PROGRAM).ok();
        assert_eq!(answers.replace('\n', " "), "wh w ok EINVAL EFBIG EISDIR ENOENT ENOENT");
    });
}

#[test]
fn at_abi_1_git_moves_a_file_to_another_folder_or_is_told_why_not() {
    on_abis(&[LANDLOCK, NAMESPACES].concat(), &[OneShot], &[1], |case, _| {
        case.init_git();
        case.dir("home/project/docs");
        let result = case.result(&[], "git mv README docs && ln docs/README link");
        assert_eq!(result["exit_code"] == 0, case.has_mounts(), "{result}");
        assert_eq!(result["denials"].to_string().contains("Linux 5.19"), !case.has_mounts());
    });
}

#[test]
fn without_file_rules_an_output_file_cannot_be_read_back() {
    on_abis(NAMESPACES, &[], &[1], |case, _| {
        case.file("outside/log", "earlier\n");
        let script = "sandbox -c 'exec 3>&1; dd if=/dev/fd/3 iflag=nonblock of=seen; echo later' >> ../../outside/log";
        case.host_shell(&[], script).run().ok();
        assert_eq!(
            [case.read("home/project/seen"), case.read("outside/log")],
            ["", "earlier\nlater\n"]
        );
    });
}
