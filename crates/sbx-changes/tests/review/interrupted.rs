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
    let mut child = Command::new("prlimit");
    child.args(["--fsize=100000", "--core=0"]).arg(std::env::current_exe().unwrap());
    child.arg("the_next_apply_finishes").env("APPLY_IN", world.at("")).stdout(Stdio::null());
    assert_eq!(child.status().unwrap().signal(), Some(rustix::process::Signal::XFSZ.as_raw()));
    assert_eq!(world.host("cat a; test ! -e z; test ! -e ro/big"), "2\n");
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
    assert_eq!(world.pending.apply(&Apply::all()).unwrap().landed.len(), 2);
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
fn sigkill_at_any_moment_loses_nothing() {
    let each = |body| format!("for n in $(seq 12); do {body}; done");
    let start =
        each("mkdir -p d$n/e r$n; echo 1 >d$n/e/f; echo 1 >f$n; echo 1 >r$n/f; chmod 555 r$n");
    let script = each("rm -r d$n f$n; echo 2 >d$n; mkdir f$n; ln -s x f$n/l; echo 2 >r$n/f");
    let (world, direct) = (world!(&start), world!(&format!("{start}; {script}")));
    world.cow(&script);
    // Each try lives a little longer than the last, until one ends by itself.
    for step in 0.. {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("the_next_apply_finishes").env("APPLY_IN", world.at("")).stdout(Stdio::null());
        let mut child = child.spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_micros(step * 500));
        child.kill().unwrap();
        if let Some(code) = child.wait().unwrap().code() {
            assert_eq!(code, 0);
            break;
        }
    }
    assert_eq!(world.snapshot(), direct.snapshot());
    assert!(world.listed().is_empty());
}
