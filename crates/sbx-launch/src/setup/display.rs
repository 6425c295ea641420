//! A set-up as text, for people to audit. Each struct is taken apart in full, so that a new field
//! does not compile until it is shown.

use std::fmt::{self, Display, Formatter};

use super::landlock::{Rights, Ruleset, TcpPorts};
use super::seccomp::{Condition, Filter};
use super::{
    Account, Content, FileSystem, Guard, GuardKind, Hook, IdRange, Isolation, Layer, Lent, Mount,
    MountPoint, Mounted, Namespaces, PrivateDir, Reach, Rlimits, Setup, SocketRules, Start,
    SubordinateIds, Underlay, Users,
};

impl Display for Setup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            start: Start { underlay, isolation },
            file_system,
            capabilities,
            users,
            seccomp,
            command_seccomp,
            sockets,
            private_dir,
            landlock,
            rlimits,
            guards,
            signal_relay,
            cleanup,
            lent,
            thrown_away,
        } = self;
        let capabilities = match capabilities.as_deref() {
            None => "kept".into(),
            Some([]) => "none, and no_new_privs".into(),
            Some(kept) => words(kept, " ") + when(users.is_none(), ", and no_new_privs"),
        };
        let hook = |Hook { program, args, env: _ }: &Hook| format!("{program:?} {args:?}");
        let sections = [
            ("underlay", underlay.iter().flat_map(underlay_lines).collect()),
            ("init", vec![init_line(isolation)]),
            ("mounts", mount_lines(file_system)),
            ("capabilities", vec![capabilities]),
            ("users", users.iter().flat_map(user_lines).collect()),
            ("seccomp", seccomp.iter().flat_map(seccomp_lines).collect()),
            ("seccomp, for the command", command_seccomp.iter().flat_map(seccomp_lines).collect()),
            ("init connects to", sockets.iter().flat_map(socket_lines).collect()),
            ("private folder", private_dir.iter().flat_map(private_dir_lines).collect()),
            ("landlock", landlock.iter().flat_map(landlock_lines).collect()),
            ("limits", rlimit_lines(*rlimits)),
            ("guards", guards.iter().map(guard_line).collect()),
            ("signal relay", signal_relay.iter().map(hook).collect()),
            ("lent to the owner", lent.iter().map(lent_line).collect()),
            ("listed at the end", thrown_away.iter().map(|dir| format!("{dir:?}")).collect()),
            ("cleanup", cleanup.iter().map(hook).collect::<Vec<_>>()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            writeln!(f, "{title}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}

fn words(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn when(holds: bool, text: &str) -> &str {
    if holds { text } else { "" }
}

fn kind(is_dir: bool) -> &'static str {
    if is_dir { "folder" } else { "file" }
}

fn underlay_lines(underlay: &Underlay) -> Vec<String> {
    let Underlay { layers, lock_dir, mount_points, subordinate_ids } = underlay;
    let layers = layers.iter().map(|Layer { lower, store, frozen }| {
        let frozen = words(frozen.iter().map(|layer| format!("{layer:?} over ")), "");
        match store {
            Some(store) => format!("{frozen}{lower:?} overlaid, with its writes in {store:?}"),
            None => format!("{frozen}{lower:?} overlaid, with its writes in memory"),
        }
    });
    let ranges = subordinate_ids.iter().flat_map(|SubordinateIds { uids, gids }| [uids, gids]);
    let ranges = ranges.map(|IdRange { first, count, program }| {
        format!("{count} ids from {first} mapped by {program:?}")
    });
    let points = mount_points.iter().map(|MountPoint { base, path, is_dir, replaces_link }| {
        let link = when(*replaces_link, ", in place of a link");
        format!("{path:?} made as a {} in {base:?}{link}", kind(*is_dir))
    });
    let locks = lock_dir.iter().map(|dir| format!("locks in {dir:?}"));
    ranges.chain(layers).chain(locks).chain(points).collect()
}

fn user_lines(Users { account: Account { uid, gid, groups }, owners }: &Users) -> Vec<String> {
    let account = format!("the command has uid {uid}, gid {gid} and the groups {groups:?}");
    let owners = owners.iter().map(|table| format!("owners from {table:?}"));
    [account, "set-id programs work in the root".into()].into_iter().chain(owners).collect()
}

fn init_line(isolation: &Isolation) -> String {
    match isolation {
        Isolation::None => "a process on the host".into(),
        Isolation::Namespaces(Namespaces { uid, gid, own_system, own_network }) => format!(
            "uid {uid} and gid {gid} in new namespaces: user pid mount{}{}",
            when(*own_system, " ipc uts cgroup"),
            when(*own_network, " network"),
        ),
        Isolation::Bwrap(bwrap) => format!("the command of {:?}", bwrap.program),
    }
}

fn mount_lines(file_system: &FileSystem) -> Vec<String> {
    let (root, mounts) = match file_system {
        FileSystem::Unchanged => return Vec::new(),
        FileSystem::FreshProc => return vec![r#""/proc" proc, writable"#.into()],
        FileSystem::Built { root: None, mounts } => ("empty, read-only".into(), mounts),
        FileSystem::Built { root: Some(root), mounts } => (format!("{root:?}, writable"), mounts),
    };
    let mounts = mounts.iter().map(|Mount { guest, what, is_fresh, is_guard }| {
        let (point, guard) = (when(!is_fresh, ", over what is there"), when(*is_guard, ", guard"));
        format!("{guest:?} {}{point}{guard}", mounted(what))
    });
    [format!(r#""/" {root}"#)].into_iter().chain(mounts).collect()
}

fn mounted(what: &Mounted) -> String {
    let access = |writable: &bool| if *writable { "writable" } else { "read-only" };
    match what {
        Mounted::Bind { source, is_dir, writable, swappable } => {
            let links = when(*swappable, ", following no link");
            format!("{} {source:?}, {}{links}", kind(*is_dir), access(writable))
        }
        Mounted::Device { source, is_dir } => format!("device {} {source:?}", kind(*is_dir)),
        Mounted::Overlay { layers, name: _ } => {
            let layers = words(layers.iter().map(|layer| format!("{layer:?}")), " over ");
            format!("overlay of {layers}, with its writes in memory")
        }
        Mounted::BlankFile => "blank file, mode 0, read-only".into(),
        Mounted::SealedDir { mode } => format!("blank folder, mode {mode:o}, read-only"),
        Mounted::Pin => "pinned".into(),
        Mounted::Scratch { size: None, mode } => format!("tmpfs, mode {mode:o}"),
        Mounted::Scratch { size: Some(size), mode } => {
            format!("tmpfs, mode {mode:o}, {size} bytes")
        }
        Mounted::Proc { writable } => format!("proc, {}", access(writable)),
        Mounted::Devpts => "devpts".into(),
        Mounted::File(_) => "generated file".into(),
        Mounted::Symlink(target) => format!("link to {target:?}"),
        Mounted::LinkOver(target) => format!("link to {target:?}, over the file"),
    }
}

fn seccomp_lines(filter: &Filter) -> Vec<String> {
    let Filter { denied, denied_if, absent, unsupported_if, faked, faked_if, brokered } = filter;
    let condition = |condition: &Condition| match condition {
        Condition::Is(index, value) => format!("arg{index} == {value}"),
        Condition::IsNot(index, value) => format!("arg{index} != {value}"),
        Condition::HasBits(index, value) => format!("arg{index} & {value}"),
        Condition::LacksBits(index, value) => format!("!(arg{index} & {value})"),
        Condition::IsNotZero(index) => format!("arg{index} != 0"),
        Condition::IsNumber(index, number) => format!("arg{index} == {number}"),
    };
    let always = [("ENOSYS", absent), ("success without effect", faked), ("EPERM", denied)];
    let always = always.into_iter().filter(|(_, calls)| !calls.is_empty());
    let always = always.map(|(answer, calls)| format!("{answer}: {}", words(calls, " ")));
    let sometimes = [
        ("EPERM", denied_if),
        ("EOPNOTSUPP", unsupported_if),
        ("success without effect", faked_if),
        ("init", brokered),
    ];
    let sometimes = sometimes.into_iter().flat_map(|(answer, entries)| {
        entries.iter().map(move |(call, conditions)| {
            let tests = words(conditions.iter().map(condition), " and ");
            format!("{answer}: {call}{}{tests}", when(!tests.is_empty(), " if "))
        })
    });
    let foreign = "ENOSYS: every call of another architecture".to_owned();
    [foreign].into_iter().chain(always).chain(sometimes).collect()
}

fn socket_lines(SocketRules { granted, network, is_backed }: &SocketRules) -> Vec<String> {
    let mut lines = vec!["the command's own servers".to_owned()];
    lines.extend(granted.iter().map(|path| format!("{path:?}")));
    match network {
        Reach::Namespace => lines.push("every address in the network namespace".into()),
        Reach::Internet => lines.push("every Internet address".into()),
        Reach::Loopback { on_host, served } => {
            lines.extend(on_host.iter().map(ToString::to_string));
            lines.push(format!("the command listens on loopback, on {}", ports(served.as_ref())));
        }
    }
    lines.extend(is_backed.then(|| "other sockets are left to Landlock".into()));
    lines
}

fn ports(only: Option<&Vec<u16>>) -> String {
    only.map_or("any port".into(), |ports| format!("{ports:?}"))
}

fn lent_line(lent: &Lent) -> String {
    match lent {
        Lent::Path(path) => format!("{path:?}"),
        Lent::OverlayWrites => "the overlays' writes".into(),
        Lent::DatagramSocket => "a UDP socket".into(),
        Lent::Refusals => "the addresses that init refuses".into(),
    }
}

fn private_dir_lines(PrivateDir { path, is_reused, contents }: &PrivateDir) -> Vec<String> {
    let contents = contents.iter().map(|(name, content)| match content {
        Content::Dir => format!("{name:?} folder"),
        Content::File(_) => format!("{name:?} generated file"),
        Content::Symlink(target) => format!("{name:?} link to {target:?}"),
    });
    let reused = if *is_reused { ", locked and made anew" } else { "" };
    [format!("{path:?}{reused}, with:")].into_iter().chain(contents).collect()
}

fn landlock_lines(Ruleset { handled, paths, tcp, is_scoped }: &Ruleset) -> Vec<String> {
    let names = |rights: Rights| match rights.is_empty() {
        true => "nothing".to_owned(),
        false => words(rights.iter_names().map(|(name, _)| name.to_ascii_lowercase()), " "),
    };
    let mut lines = vec![format!("handles {}", names(*handled))];
    lines.extend(paths.iter().map(|(path, rights)| {
        let withheld = *handled - *rights;
        match withheld.iter().count() < rights.iter().count() {
            true => format!("{path:?} all but {}", names(withheld)),
            false => format!("{path:?} {}", names(*rights)),
        }
    }));
    lines.extend(tcp.iter().map(|TcpPorts { connect, bind }| {
        format!("TCP: connect to {connect:?}, bind to {}", ports(bind.as_ref()))
    }));
    lines.extend(is_scoped.then(|| "scoped: signals and abstract Unix sockets".into()));
    lines
}

fn rlimit_lines(Rlimits { file_size, data, processes, cores }: Rlimits) -> Vec<String> {
    let limits = [
        ("RLIMIT_FSIZE", file_size),
        ("RLIMIT_DATA", data),
        ("RLIMIT_NPROC", processes),
        ("cores", cores.map(|count| count as u64)),
    ];
    limits.into_iter().filter_map(|(name, limit)| Some(format!("{name} {}", limit?))).collect()
}

fn guard_line(Guard { guest, kind }: &Guard) -> String {
    let kept = match kind {
        GuardKind::Hidden => "hidden",
        GuardKind::ReadOnly => "read-only",
        GuardKind::Pinned => "pinned",
        GuardKind::SealedDevice => "a read-only device node",
        GuardKind::Linked(_) => "a link to its copy",
    };
    format!("{guest:?} stays {kept}")
}
