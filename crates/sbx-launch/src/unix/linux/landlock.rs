//! Landlock: rules on files, TCP ports, signals and Unix sockets.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use landlock::{
    AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope,
};
use nix::errno::Errno;
use nix::fcntl::{F_GETFL, OFlag, fcntl, open};
use nix::sys::stat::Mode;

use crate::setup::landlock::{Rights, Ruleset};
use crate::unix::failure::{During, Failure, Result, Step};

const CREATE_RULESET_VERSION: libc::c_uint = 1;
const RULE_PATH_BENEATH: libc::c_int = 1;

#[repr(C, packed)]
struct PathBeneath {
    allowed_access: u64,
    parent_fd: i32,
}

pub(crate) fn abi() -> u32 {
    // SAFETY: with this flag the call reads no attributes and only returns a number.
    let version = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, CREATE_RULESET_VERSION)
    };
    u32::try_from(version).unwrap_or(0)
}

/// A ruleset that is ready to be applied.
pub(in crate::unix) struct Rules {
    ruleset: OwnedFd,
    handled: Rights,
}

impl Rules {
    pub(in crate::unix) fn new(wanted: &Ruleset) -> Result<Self> {
        let failed = |cause| Failure::new(Step::Landlock, "create a Landlock ruleset", cause);
        let created = create(wanted).map_err(|error| failed(error.to_string()))?;
        let ruleset = created.ok_or_else(|| failed("the kernel made none".into()))?;
        let rules = Self { ruleset, handled: wanted.handled };
        for (path, rights) in &wanted.paths {
            match open(path.as_os_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
                // What cannot be reached needs no rule.
                Err(Errno::ENOENT | Errno::EACCES) => {}
                opened => opened.and_then(|fd| rules.allow(fd.as_fd(), *rights)).during_on(
                    Step::LandlockRule,
                    "allow",
                    path,
                )?,
            }
        }
        Ok(rules)
    }

    pub(in crate::unix) fn try_clone(&self) -> std::io::Result<Self> {
        Ok(Self { ruleset: self.ruleset.try_clone()?, handled: self.handled })
    }

    /// Lets `/dev/stdout` and its kin be opened again, with no more access than was passed.
    pub(in crate::unix) fn allow_streams(
        &self,
        streams: [BorrowedFd<'_>; 3],
        terminal: Option<BorrowedFd<'_>>,
    ) {
        for stream in streams.into_iter().chain(terminal) {
            let rights = match fcntl(stream, F_GETFL).map(|flags| flags & libc::O_ACCMODE) {
                Ok(libc::O_RDONLY) => Rights::READ_FILE,
                Ok(libc::O_WRONLY) => Rights::WRITE_FILE | Rights::TRUNCATE,
                _ => Rights::READ_FILE | Rights::WRITE_FILE | Rights::TRUNCATE | Rights::IOCTL_DEV,
            };
            // Pipes and sockets take no rule, and need none.
            let _ = self.allow(stream, rights & self.handled);
        }
    }

    fn allow(&self, beneath: BorrowedFd<'_>, rights: Rights) -> nix::Result<()> {
        let add = |rights: Rights| {
            if rights.is_empty() {
                return Ok(());
            }
            let rule =
                PathBeneath { allowed_access: rights.bits(), parent_fd: beneath.as_raw_fd() };
            // SAFETY: `rule` is live and has the layout that this rule type calls for.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_landlock_add_rule,
                    self.ruleset.as_raw_fd(),
                    RULE_PATH_BENEATH,
                    &raw const rule,
                    0,
                )
            };
            Errno::result(result).map(drop)
        };
        match add(rights) {
            // A file cannot have a folder's rights.
            Err(Errno::EINVAL) => add(rights & Rights::OF_FILES),
            added => added,
        }
    }

    /// Applies the rules to the calling thread. It does not allocate.
    pub(in crate::unix) fn restrict_self(&self) -> nix::Result<()> {
        // SAFETY: the call takes no pointers.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0)
        })
        .map(drop)
    }
}

impl AsFd for Rules {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ruleset.as_fd()
    }
}

fn create(wanted: &Ruleset) -> Result<Option<OwnedFd>, RulesetError> {
    // The plan was rated for these rules, so a kernel that gives less is an error.
    let mut ruleset = landlock::Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if !wanted.handled.is_empty() {
        let handled = BitFlags::<AccessFs>::from_bits_truncate(wanted.handled.bits());
        ruleset = ruleset.handle_access(handled)?;
    }
    if wanted.is_scoped {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    let Some(tcp) = &wanted.tcp else { return Ok(ruleset.create()?.into()) };
    let handled = tcp.bind.iter().map(|_| AccessNet::BindTcp).chain([AccessNet::ConnectTcp]);
    let ruleset = ruleset.handle_access(handled.collect::<BitFlags<_>>())?.create()?;
    let connect = tcp.connect.iter().map(|&port| NetPort::new(port, AccessNet::ConnectTcp));
    let bind = tcp.bind.iter().flatten().map(|&port| NetPort::new(port, AccessNet::BindTcp));
    Ok(connect.chain(bind).try_fold(ruleset, |ruleset, rule| ruleset.add_rule(rule))?.into())
}

#[cfg(test)]
mod tests {
    use landlock::{ABI, Access};

    use super::*;

    #[test]
    fn the_rights_of_each_abi_are_the_kernels() {
        for abi in 0..=9 {
            let (ours, version) = (Rights::known_to(abi), ABI::from(abi as i32));
            assert_eq!(ours.bits(), AccessFs::from_all(version).bits(), "ABI {abi}");
            assert_eq!((ours & Rights::OF_FILES).bits(), AccessFs::from_file(version).bits());
        }
        for (name, right) in Rights::all().iter_names() {
            let theirs = BitFlags::<AccessFs>::from_bits_truncate(right.bits()).exactly_one();
            assert_eq!(format!("{:?}", theirs.unwrap()).to_uppercase(), name.replace('_', ""));
        }
    }
}
