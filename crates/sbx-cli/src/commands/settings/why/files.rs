//! Whether a path can be read or written.

#[cfg(unix)]
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use sbx_argv::quote;
use sbx_exec::{Engine, Error};
use sbx_policy::{Access, Guarantee, Mount, MountKind, Origin, Plan};
use sbx_project::Context;

use super::{Action, Answer, removal, view};

/// The entries of `/dev` that every sandbox has.
const DEVICES: [&str; 12] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "fd", "stdin", "stdout",
    "stderr",
];

struct Question<'a> {
    plan: &'a Plan,
    writes: bool,
}

pub(super) fn answer(
    context: &Context,
    plan: &Plan,
    action: Action,
    path: &Path,
) -> Result<Answer, Error> {
    let question = Question { plan, writes: action == Action::Write };
    let path = plan.start_dir().join(context.expand(path));
    let real = view::on_host(&path)?;
    let guarantee = if question.writes { Guarantee::FileWrite } else { Guarantee::FileRead };
    if let Some(answer) = Answer::unenforced(plan, guarantee) {
        return Ok(question.unless_locked(answer, &real));
    }
    if !plan.engine().capabilities().own_mounts {
        return Ok(question.without_mounts(&path, &real));
    }
    let guest = view::inside(plan, &path)?;
    let is_from_host = plan.mount_at(&guest).is_some_and(|at| at.kind.host_access().is_some());
    // A host path that appears elsewhere is not out of reach, and must not be called so.
    match view::place_of(plan, &real).filter(|place| !is_from_host && *place != guest) {
        Some(place) => Ok(Answer { inside: Some(place.clone()), ..question.at(&place)? }),
        None => question.at(&guest),
    }
}

fn is_device(path: &Path) -> bool {
    DEVICES.iter().any(|name| path.starts_with(Path::new("/dev").join(name)))
}

/// `path`, or the nearest folder above it that exists.
fn existing(path: &Path) -> &Path {
    path.ancestors().find(|place| place.exists()).unwrap_or(path)
}

/// The flag that grants `path` if it is a socket or a device.
#[cfg(unix)]
fn special_flag(path: &Path) -> Option<&'static str> {
    match path.metadata().ok()?.file_type() {
        kind if kind.is_socket() => Some("--socket"),
        kind if kind.is_char_device() || kind.is_block_device() => Some("--device"),
        _ => None,
    }
}

#[cfg(not(unix))]
fn special_flag(_: &Path) -> Option<&'static str> {
    None
}

fn private(reason: String) -> Answer {
    Answer { is_private: true, ..Answer::new(true, reason) }
}

impl Question<'_> {
    /// The answer for a place inside whose links have been followed.
    fn at(&self, guest: &Path) -> Result<Answer, Error> {
        let mount = self.plan.mount_at(guest);
        if let Some(mount) = mount.filter(|mount| mount.kind.host_access().is_some()) {
            let real = view::behind(self.plan, guest).unwrap_or_default();
            return Ok(self.by_rule(mount, &real));
        }
        let real = view::on_host(guest)?;
        let Some(mount) = mount else { return Ok(self.in_root(guest, &real)) };
        let place = quote(&mount.guest);
        let answer = match &mount.kind {
            MountKind::File { .. } if self.writes => {
                Answer::new(false, format!("{place} is made by sbx, and is read-only"))
            }
            MountKind::File { .. } => private(format!("{place} is made by sbx")),
            MountKind::Proc { writable: false } if self.writes => {
                return Ok(Answer::new(false, "/proc is read-only").by(&mount.origin));
            }
            MountKind::Proc { .. } => {
                return Ok(private("/proc is the sandbox's own".into()).by(&mount.origin));
            }
            MountKind::Dev if is_device(guest) || guest == mount.guest && !self.writes => {
                return Ok(Answer::new(true, "every sandbox has it").by(&mount.origin));
            }
            MountKind::Dev => Answer::new(false, "/dev holds only the basic devices"),
            _ => {
                // A new file needs only its folder, and can make one that the host lacks too.
                let needed = guest.parent().filter(|_| self.writes).unwrap_or(guest);
                if (needed.exists() || !self.writes) && !self.is_made(needed) {
                    Answer::new(false, format!("{place} is private, and starts without it"))
                } else {
                    private(format!("{place} is private, and is gone after the run"))
                }
            }
        };
        Ok(self.with_grant(answer.by(&mount.origin), &real))
    }

    /// Whether the folder `guest` exists inside because something is mounted at or below it.
    fn is_made(&self, guest: &Path) -> bool {
        self.plan.mounts().iter().any(|mount| mount.guest.starts_with(guest))
    }

    fn in_root(&self, guest: &Path, real: &Path) -> Answer {
        let is_in_image = match view::behind(self.plan, guest) {
            Some(behind) => behind.exists() || self.writes || !real.exists(),
            None => {
                let mut system = ["/usr", "/bin", "/sbin", "/lib", "/etc"].into_iter();
                self.plan.engine().capabilities().oci
                    && (!real.exists() || system.any(|folder| guest.starts_with(folder)))
            }
        };
        let answer = if is_in_image {
            private("this place belongs to the image".into())
        } else if !self.writes && self.is_made(guest) {
            private("inside, it holds only what is shared below it".into())
        } else {
            Answer::new(false, format!("no rule lets {} in", quote(real)))
        };
        self.with_grant(answer, real)
    }

    /// Adds the flag that lets the host's `real` path in.
    fn with_grant(&self, answer: Answer, real: &Path) -> Answer {
        let granted = if self.writes { existing(real) } else { real };
        // Such a grant is refused: it would expose the whole host, or sbx's own state.
        let is_too_wide =
            granted.parent().is_none() || self.writes && self.plan.user().home.starts_with(granted);
        if granted.exists() && !is_too_wide {
            let flag =
                special_flag(granted).unwrap_or(if self.writes { "--write" } else { "--read" });
            answer.hint(format!("{flag} {}", quote(granted)))
        } else if answer.is_allowed {
            answer
        } else {
            answer.hint("grant a narrower path that exists, with --read or --write")
        }
    }

    /// The answer for the host's `real` path, which `mount` shows or hides.
    fn by_rule(&self, mount: &Mount, real: &Path) -> Answer {
        let Some((source, access)) = mount.kind.host_access() else { return Answer::default() };
        let (origin, place) = (&mount.origin, quote(source));
        let answer = match access {
            Access::None if origin.is_explicit() => {
                Answer::new(false, format!("{place} is hidden"))
                    .hint(removal(origin, &format!("the --hide or --hide-glob for {place}")))
            }
            Access::None => Answer::new(false, format!("{place} is always hidden")),
            Access::Read if self.writes => {
                let answer = Answer::new(false, format!("{place} is read-only"));
                let is_project = source == self.plan.project();
                match origin {
                    _ if is_project && self.plan.policy().is_read_only() => {
                        answer.hint(removal(origin, "--read-only"))
                    }
                    Origin::Default(_) if mount.guard => answer.hint(format!("--write {place}")),
                    _ if mount.guard => answer.hint(removal(origin, &format!("--protect {place}"))),
                    _ => self.with_grant(answer, real),
                }
            }
            Access::Layered if self.writes => {
                private(format!("writes to {place} are kept apart from the host's copy"))
            }
            _ => {
                let (can, flag) =
                    if self.writes { ("written", "--protect") } else { ("read", "--hide") };
                let mut reason = format!("{place} can be {can}");
                if self.plan.watched().iter().any(|watched| real.starts_with(watched)) {
                    reason += "; this path is guarded only once it exists";
                } else if real.try_exists().is_ok_and(|exists| !exists) {
                    reason += "; this path does not exist yet";
                }
                Answer::new(true, reason).hint(format!("{flag} {}", quote(existing(real))))
            }
        };
        self.unless_locked(answer.by(origin), real)
    }

    /// Landlock and Seatbelt leave every path where it is.
    fn without_mounts(&self, path: &Path, real: &Path) -> Answer {
        let is_landlock = self.plan.engine() == Engine::Landlock;
        let is_open = |folder| is_landlock && real.starts_with(folder);
        if is_device(path) || is_open("/dev/shm") || is_open("/proc") && !self.writes {
            return Answer::new(true, "every sandbox has it");
        }
        let rules = self.plan.mounts().iter().filter_map(|mount| {
            let (source, access) = mount.kind.host_access()?;
            let is_copy = matches!(mount.kind, MountKind::Copy { .. } | MountKind::Overlay { .. });
            (real.starts_with(source) && !is_copy).then_some((mount, source, access))
        });
        // Under Landlock grants add up, and nothing narrows them.
        let deciding = rules.max_by_key(|(_, source, access)| {
            (is_landlock.then_some(*access), source.as_os_str().len())
        });
        match deciding {
            Some((mount, ..)) => self.by_rule(mount, real),
            None if self.plan.policy().is_lenient() && !is_landlock => self.unless_locked(
                Answer::new(true, "the lenient profile only keeps system folders unwritable")
                    .hint("remove --lenient"),
                real,
            ),
            None => {
                let reason = format!("no rule lets {} in", quote(real));
                self.with_grant(Answer::new(false, reason), real)
            }
        }
    }

    /// A sandbox never gives more than the file's own permissions do.
    #[cfg(unix)]
    fn unless_locked(&self, answer: Answer, real: &Path) -> Answer {
        use std::os::unix::fs::MetadataExt;

        use nix::unistd::{AccessFlags, access, getegid, geteuid};

        let place = existing(real);
        let wanted = match (self.writes, place == real) {
            (true, true) => AccessFlags::W_OK,
            (true, false) => AccessFlags::W_OK | AccessFlags::X_OK,
            (false, true) => AccessFlags::R_OK,
            (false, false) => AccessFlags::X_OK,
        };
        // Inside, root has no capability that overrides a mode.
        let stops_root = |found: std::fs::Metadata| {
            let shift = match (found.uid(), found.gid() == getegid().as_raw()) {
                (0, _) => 6,
                (_, true) => 3,
                _ => 0,
            };
            !AccessFlags::from_bits_truncate((found.mode() >> shift & 7) as _).contains(wanted)
        };
        let is_confined_root = geteuid().is_root() && answer.origin.is_some();
        let is_locked = access(place, wanted).is_err()
            || is_confined_root && place.metadata().is_ok_and(stops_root);
        if answer.is_allowed && is_locked {
            let reason = format!("the host's own permissions on {} forbid it", quote(place));
            return Answer::new(false, reason).hint("change its owner or mode");
        }
        answer
    }

    #[cfg(not(unix))]
    fn unless_locked(&self, answer: Answer, _: &Path) -> Answer {
        answer
    }
}
