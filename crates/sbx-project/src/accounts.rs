//! The users of an image, from its own `/etc/passwd` and `/etc/group`.

use std::path::PathBuf;

use sbx_exec::{Error, ErrorKind};
use sbx_policy::User;

/// As [`parse`], for the root made of `layers`, from the top.
pub(crate) fn find(wanted: &str, layers: &[PathBuf]) -> Result<User, Error> {
    let read = |name: &str| layers.iter().find_map(|layer| read_inside(layer, name));
    let (passwd, groups) = (read("etc/passwd"), read("etc/group"));
    parse(wanted, &passwd.unwrap_or_default(), &groups.unwrap_or_default())
}

/// The account that `wanted`, as `USER[:GROUP]`, names in the text of these two files. As with
/// Docker, a number needs no entry, and a group takes the place of all the user's.
pub fn parse(wanted: &str, passwd: &str, groups: &str) -> Result<User, Error> {
    let unknown = |what: &str, name: &str, file: &str| {
        let message = format!("the image has no {what} {name:?}");
        Error::new(
            ErrorKind::Invalid,
            message,
            format!("give --user one from its {file}, or a number"),
        )
    };
    let number = |text: &str| text.parse().ok().filter(|id| *id != u32::MAX);
    let (name, group) = wanted.split_once(':').unwrap_or((wanted, ""));
    let account = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
        [known, _, uid, gid, _, home, ..] if [known, uid].contains(&name) => {
            Some(User::new(number(uid)?, number(gid)?, known, home))
        }
        _ => None,
    };
    let unlisted = || match name {
        "0" | "root" => Some(User::new(0, 0, "root", "/root")),
        _ => Some(User::new(number(name)?, 0, name, "/")),
    };
    let user = passwd.lines().find_map(account).or_else(unlisted);
    let mut user = user.ok_or_else(|| unknown("user", name, "/etc/passwd"))?;
    let mut groups =
        groups.lines().filter_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, gid, members] => Some((name, number(gid)?, members)),
            _ => None,
        });
    if group.is_empty() {
        let joined = groups.filter(|(.., members)| members.split(',').any(|it| it == user.name));
        user.groups = joined.map(|(_, gid, _)| gid).collect();
    } else {
        let listed = groups.find(|(known, ..)| *known == group).map(|(_, gid, _)| gid);
        user.gid = listed.or(number(group)).ok_or_else(|| unknown("group", group, "/etc/group"))?;
    }
    Ok(user)
}

/// A sandbox has written `layer`, so no link may lead out of it.
#[cfg(target_os = "linux")]
fn read_inside(layer: &std::path::Path, name: &str) -> Option<String> {
    use std::fs::File;
    use std::io::Read;

    use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};
    const MOST_BYTES: u64 = 4 << 20;
    let how = OpenHow::new().flags(OFlag::O_NONBLOCK | OFlag::O_CLOEXEC);
    let opened = openat2(File::open(layer).ok()?, name, how.resolve(ResolveFlag::RESOLVE_IN_ROOT));
    let (file, mut bytes) = (File::from(opened.ok()?), Vec::new());
    file.metadata().ok().filter(std::fs::Metadata::is_file)?;
    file.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).replace('\0', ""))
}

/// No engine here runs an image.
#[cfg(not(target_os = "linux"))]
fn read_inside(_: &std::path::Path, _: &str) -> Option<String> {
    None
}

#[test]
fn a_user_is_named_as_for_docker() {
    let (passwd, groups) = ("app:x:7:8::/app:/bin/sh\nbad:x:y\n", "adm:x:4:bob,app\nwww:x:33:\n");
    let ids = |name| parse(name, passwd, groups).map(|it| (it.uid, it.gid, it.groups)).ok();
    assert_eq!(ids("app"), Some((7, 8, vec![4])));
    assert_eq!(ids("7"), Some((7, 8, vec![4])));
    assert_eq!(ids("app:www"), Some((7, 33, vec![])));
    assert_eq!(ids("1000:5"), Some((1000, 5, vec![])));
    assert_eq!(ids("root"), Some((0, 0, vec![])));
    assert_eq!(["bad", "", "app:none", "4294967295"].map(ids), [None, None, None, None]);
}
