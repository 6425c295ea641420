//! Whether a path can be read or written.

#[cfg(unix)]
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use sbx_argv::quote;
use sbx_exec::{Error, Sandbox};
use sbx_policy::{Access, Guarantee, Mount, MountKind, Origin, Plan, PolicyBuilder};

use super::answer::{Answer, removal};
use super::links;

/// What every container image is taken to have, since sbx does not look into one.
const IMAGE_FOLDERS: [&str; 5] = ["/usr", "/bin", "/sbin", "/lib", "/etc"];

/// A flag, and what it does to a policy.
type Grant = (&'static str, fn(PolicyBuilder, PathBuf) -> PolicyBuilder);

struct Question<'a> {
    plan: &'a Plan,
    writes: bool,
}

pub(super) fn answer(plan: &Plan, path: &Path, writes: bool) -> Result<Answer, Error> {
    let question = Question { plan, writes };
    let path = plan.start_dir().join(path);
    let real = links::on_host(&path)?;
    let guarantee = if question.writes { Guarantee::FileWrite } else { Guarantee::FileRead };
    if let Some(answer) = Answer::unenforced(plan, guarantee) {
        return Ok(question.unless_locked(answer, &real));
    }
    if !plan.engine().capabilities().own_mounts {
        return Ok(question.without_mounts(&path, &real));
    }
    let guest = links::inside(plan, &path)?;
    let is_from_host = plan.mount_at(&guest).is_some_and(|at| at.kind.host_access().is_some());
    // A host path that appears elsewhere is not out of reach, and must not be called so.
    match plan.place_of(&real).filter(|place| !is_from_host && *place != guest) {
        Some(place) => Ok(Answer { inside: Some(place.clone()), ..question.at(&place)? }),
        None => question.at(&guest),
    }
}

/// `path`, or the nearest folder above it that exists.
fn existing(path: &Path) -> &Path {
    path.ancestors().find(|place| place.exists()).unwrap_or(path)
}

/// The flag that grants `path` if it is a socket or a device.
#[cfg(unix)]
fn special_grant(path: &Path) -> Option<Grant> {
    match path.metadata().ok()?.file_type() {
        kind if kind.is_socket() => Some(("--socket", PolicyBuilder::socket)),
        kind if kind.is_char_device() || kind.is_block_device() => {
            Some(("--device", PolicyBuilder::device))
        }
        _ => None,
    }
}

#[cfg(not(unix))]
fn special_grant(_: &Path) -> Option<Grant> {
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
            let real = self.plan.source_of(guest).unwrap_or_default();
            return Ok(self.by_rule(mount, &real));
        }
        let real = links::on_host(guest)?;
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
            MountKind::Dev if self.is_built_in(guest) || guest == mount.guest && !self.writes => {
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

    fn is_built_in(&self, path: &Path) -> bool {
        self.plan.built_in_access(path) >= if self.writes { Access::Write } else { Access::Read }
    }

    /// Whether the folder `guest` exists inside because something is mounted at or below it.
    fn is_made(&self, guest: &Path) -> bool {
        self.plan.mounts().iter().any(|mount| mount.guest.starts_with(guest))
    }

    fn in_root(&self, guest: &Path, real: &Path) -> Answer {
        let is_in_image = match self.plan.source_of(guest) {
            Some(behind) => behind.exists() || self.writes || !real.exists(),
            None => {
                self.plan.engine().capabilities().oci
                    && (!real.exists()
                        || IMAGE_FOLDERS.iter().any(|folder| guest.starts_with(folder)))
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

    /// Adds the flag that lets the host's `real` path in, unless a run would refuse it.
    fn with_grant(&self, answer: Answer, real: &Path) -> Answer {
        let (granted, plain): (_, Grant) = match self.writes {
            true => (existing(real), ("--write", PolicyBuilder::write)),
            false => (real, ("--read", PolicyBuilder::read)),
        };
        let (flag, grant) = special_grant(granted).unwrap_or(plain);
        let widened = grant(self.plan.policy().to_builder(), granted.to_owned()).build();
        if widened.and_then(Sandbox::new).is_ok() {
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
            Access::Layered if self.writes && mount.guard => {
                let reason =
                    format!("a change in {place} that the host would obey is held for review");
                Answer::new(true, reason).hint(format!("--protect {place}"))
            }
            Access::Layered if self.writes => {
                private(format!("writes to {place} are kept apart from the host's copy"))
            }
            _ => {
                let (can, flag) =
                    if self.writes { ("written", "--protect") } else { ("read", "--hide") };
                let mut reason = format!("{place} can be {can}");
                if self.plan.held().iter().any(|it| it.is_checked && real.starts_with(&it.path)) {
                    reason += "; a change to this path is put back afterwards, and held for review";
                } else if self.plan.watched().iter().any(|watched| real.starts_with(watched)) {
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
        if self.is_built_in(path) || self.is_built_in(real) {
            return Answer::new(true, "every sandbox has it");
        }
        match self.plan.deciding_in_place(real) {
            Some(mount) => self.by_rule(mount, real),
            None if self.plan.policy().is_lenient() => self.unless_locked(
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
