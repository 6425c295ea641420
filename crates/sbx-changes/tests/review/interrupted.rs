//! An apply that is killed half-way.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use sbx_changes::{Apply, Pending};

use crate::world::{World, world};

const START: &str =
    "mkdir gone ro; echo 1 >gone/f; echo 1 >a; echo 1 >ro/f; echo 1 >z; chmod 555 ro";
const SCRIPT: &str = "rm -r gone z; echo 2 >a; seq 99999 >ro/big; mkdir z; echo 2 >z/f";

/// Applies in a process that the kernel kills in the middle of writing `ro/big`.
fn kill_half_way(world: &World) {
    // A file with a second name is copied, as all are to another file system.
    world.host("ln ../store/*/layer/upper/a ../store/*/layer/upper/ro/big ..");
    let mut child = Command::new("prlimit");
    child.args(["--fsize=100000", "--core=0"]).arg(std::env::current_exe().unwrap());
    child.arg("the_next_apply_finishes").env("APPLY_IN", world.at("")).stdout(Stdio::null());
    assert_eq!(child.status().unwrap().signal(), Some(rustix::process::Signal::XFSZ.as_raw()));
    assert_eq!(world.host("cat a z gone/f; test ! -e ro/big"), "2\n1\n1\n");
    assert!(world.pending.review().unwrap().is_half_applied());
}

#[test]
fn the_next_apply_finishes() {
    if let Some(root) = std::env::var_os("APPLY_IN").map(PathBuf::from) {
        let pending = Pending::new(root.join("store"), root.join("project")).unwrap();
        pending.apply(&Apply::all()).unwrap();
        return;
    }
    let (world, direct) = (world!(START), world!(&format!("{START}; {SCRIPT}")));
    world.cow(SCRIPT);
    kill_half_way(&world);
    assert_eq!(world.pending.apply(&Apply::all()).unwrap().landed.len(), 4);
    assert_eq!(world.snapshot(), direct.snapshot());
    assert!(world.listed().is_empty());
}

#[test]
fn the_next_run_finishes() {
    let (world, direct) = (world!(START), world!(&format!("{START}; {SCRIPT}")));
    world.cow(SCRIPT);
    kill_half_way(&world);
    assert!(world.cow("true").changes().is_empty());
    assert_eq!(world.snapshot(), direct.snapshot());
}

#[test]
fn an_edit_since_the_kill_is_kept_and_discard_tidies() {
    let world = world!(START);
    world.cow(SCRIPT);
    kill_half_way(&world);
    world.host("echo mine >a");
    assert!(world.pending.apply(&Apply::all()).unwrap_err().message().contains("project's a "));
    world.pending.discard().unwrap();
    assert_eq!(world.host("cat a; ls -A ro; stat -c %a ro"), "mine\nf\n555\n");
}

#[test]
fn what_is_left_out_after_a_kill_does_not_land() {
    for by_discarding in [false, true] {
        let world = world!(START);
        world.cow(SCRIPT);
        kill_half_way(&world);
        let mut request = Apply::all();
        match by_discarding {
            true => world.pending.discard_paths(&["ro/big".into()]).unwrap(),
            false => request = request.excluding(vec!["ro/big".into()]),
        }
        world.pending.apply(&request).unwrap();
        assert_eq!(world.host("ls -A . ro z"), ".:\na\nro\nz\n\nro:\nf\n\nz:\nf\n");
        assert_eq!(world.listed().len(), usize::from(!by_discarding));
    }
}

/// Every call on files but those that the test program also needs to start. A kill at one of
/// those equals one at the next of these.
const CALLS: &str = "write copy_file_range ftruncate mkdirat symlinkat renameat rename unlinkat \
    unlink fchmodat utimensat fsync fremovexattr flistxattr fgetxattr readlinkat getdents64 flock";

/// Brings `fault` on each call of an apply in turn.
fn at_each_call(fault: &str) {
    let start = "mkdir -p d/e; echo old >d/e/f; echo old >f; echo old >edited; echo moved >a";
    let script =
        "mv a z; rm -r d f; echo new >d; mkdir f; ln -s x f/l; echo new >f/c; echo new >edited";
    let direct = world!(&format!("{start}; {script}")).snapshot();
    if !sbx_testkit::has_programs(&["strace"]) {
        return;
    }
    let mut faults = 0;
    for call in CALLS.split_whitespace() {
        for nth in 1.. {
            let world = world!(start);
            world.cow(script);
            let mut child = Command::new("strace");
            child.arg("-fo").arg(world.at("trace")).arg(format!("--trace=?{call}"));
            child.arg(format!("--inject=?{call}:{fault}:when={nth}"));
            child.arg(std::env::current_exe().unwrap()).arg("the_next_apply_finishes");
            child.env("APPLY_IN", world.at("")).output().unwrap();
            let trace = std::fs::read_to_string(world.at("trace")).unwrap();
            if !trace.contains("(INJECTED)") && !trace.contains("killed by SIGKILL") {
                break;
            }
            faults += 1;
            let read = |name| std::fs::read_to_string(world.at("project").join(name)).ok();
            for name in ["a", "z", "d", "d/e/f", "f", "f/c", "edited"] {
                let is_whole = |text: String| ["old\n", "new\n", "moved\n"].contains(&&*text);
                assert!(read(name).is_none_or(is_whole), "{name} after {trace}");
            }
            assert!(read("a").or(read("z")).and(read("edited")).is_some(), "{trace}");
            world.pending.apply(&Apply::all()).expect(&trace);
            assert_eq!((world.snapshot(), world.listed()), (direct.clone(), vec![]), "{trace}");
        }
    }
    assert!(faults > 40, "{faults}");
}

#[test]
fn a_kill_at_any_call_loses_nothing() {
    at_each_call("signal=KILL");
}

#[test]
fn a_failure_of_any_call_loses_nothing() {
    at_each_call("error=ENOSPC");
}
