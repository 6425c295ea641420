//! The caller's subordinate ids.
//!
//! The launcher's user namespace has them and the caller's own under their numbers on the host.
//! Init's, inside that one, has the caller as 0 and them from 1 up.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getegid, geteuid};

use crate::setup::{IdRange, SubordinateIds};
use crate::unix::failure::{During, Failure, Result, Step};
use crate::unix::sys::process::{self, SingleThreaded};

/// Not `PATH`, which may lead into a project.
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/run/wrappers/bin"];

/// The first ranges of the user with this login name and id. The error says what the host lacks.
pub fn find(name: &str, uid: u32) -> Result<SubordinateIds, String> {
    let range = |file: &str, program: &str| {
        let text = fs::read(file).unwrap_or_default();
        let (first, count) = first_range(&String::from_utf8_lossy(&text), name, uid)
            .ok_or_else(|| format!("{file} gives {name:?} no subordinate ids"))?;
        let mut places = PROGRAM_FOLDERS.iter().map(|folder| Path::new(folder).join(program));
        let found = places.find(|path| path.is_file());
        let program = found.ok_or_else(|| format!("{program} is not installed"))?.into();
        Ok::<_, String>(IdRange { first, count, program })
    };
    let uids = range("/etc/subuid", "newuidmap")?;
    Ok(SubordinateIds { uids, gids: range("/etc/subgid", "newgidmap")? })
}

fn first_range(text: &str, name: &str, uid: u32) -> Option<(u32, u32)> {
    text.lines().find_map(|line| {
        let mut fields = line.trim().split(':');
        fields.next().filter(|owner| *owner == name || owner.parse() == Ok(uid))?;
        Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok().filter(|it| *it > 0)?))
    })
}

/// Moves this process into a new user namespace that has `ids`. The programs that map them have
/// their privilege only outside it, so a child holds it meanwhile.
pub(super) fn enter(ids: &SubordinateIds) -> Result<()> {
    let single = SingleThreaded::check()
        .ok_or_else(|| Failure::new(Step::Helper, "map users", "this process has threads"))?;
    let (mut reader, writer) = io::pipe().during(Step::Supervise, "open a pipe")?;
    let mut writer = Some(writer);
    let wait_for_parent = |_| {
        writer.take();
        let _ = reader.read(&mut [0]);
    };
    let child = single.fork(libc::CLONE_NEWUSER, wait_for_parent);
    let child = child.during(Step::Namespaces, "create namespaces")?;
    let join = || {
        map(child, geteuid().as_raw(), &ids.uids)?;
        map(child, getegid().as_raw(), &ids.gids)?;
        let namespace = fs::File::open(format!("/proc/{child}/ns/user"));
        let joined = namespace.and_then(|it| Ok(setns(it, CloneFlags::CLONE_NEWUSER)?));
        joined.during(Step::Users, "enter the user namespace")
    };
    let joined = join();
    let _ = kill(child, Signal::SIGKILL);
    process::wait(Some(child), 0);
    joined
}

fn map(process: Pid, own: u32, IdRange { first, count, program }: &IdRange) -> Result<()> {
    let numbers = [own, own, 1, *first, *first, *count].map(|number| number.to_string());
    let ran = Command::new(program).arg(process.to_string()).args(numbers).env_clear().output();
    let ran = ran.during_on(Step::Users, "run", program)?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ran.status
        .success()
        .then_some(())
        .ok_or_else(|| Failure::new(Step::Users, "map users", said.trim()))
}

/// Gives the new user namespace of `init` all the ids of this process's.
pub(super) fn pass_on(ids: &SubordinateIds, init: Pid) -> Result<()> {
    let write = |name: &str, own: u32, IdRange { first, count, .. }: &IdRange| {
        fs::write(format!("/proc/{init}/{name}"), format!("0 {own} 1\n1 {first} {count}\n"))
    };
    write("uid_map", geteuid().as_raw(), &ids.uids)
        .and_then(|()| write("gid_map", getegid().as_raw(), &ids.gids))
        .during(Step::Users, "map users, as a run without --map-users has the layers mounted")
}

#[test]
fn a_range_is_found_by_name_or_number() {
    let text = "# note\nbob:1:2\nann:x:9\nann:5:0\n1000:100000:65536\r\nann:7:8\n";
    assert_eq!(first_range(text, "ann", 1000), Some((100_000, 65536)));
    assert_eq!(first_range(text, "ann", 1001), Some((7, 8)));
    assert_eq!(first_range(text, "an", 1001), None);
}
