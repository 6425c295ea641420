//! Landlock: rules on files, TCP ports, signals and Unix sockets.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{F_GETFL, OFlag, fcntl, open};
use nix::sys::stat::Mode;

use crate::unix::failure::{During, Result};
use crate::unix::spec::{Allow, Landlock};
use crate::unix::{Failure, Step};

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
    /// `None` if this ABI has nothing of what was asked for.
    ruleset: Option<OwnedFd>,
    handled: BitFlags<AccessFs>,
}

impl Rules {
    /// Rules that allow no path yet.
    pub(in crate::unix) fn new(spec: &Landlock) -> Result<Self> {
        let abi = ABI::from(spec.abi as i32);
        let handled = if spec.paths.is_some() { AccessFs::from_all(abi) } else { BitFlags::EMPTY };
        let ruleset = create(spec, abi, handled)
            .map_err(|error| Failure::new(Step::Landlock, "create a Landlock ruleset", error))?;
        Ok(Self { ruleset, handled })
    }

    pub(in crate::unix) fn allow_paths(&self, spec: &Landlock) -> Result<()> {
        for (path, allow) in spec.paths.iter().flatten() {
            match open(path.as_os_str(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
                // What cannot be reached needs no rule.
                Err(Errno::ENOENT | Errno::EACCES) => {}
                opened => opened.and_then(|fd| self.allow(fd.as_fd(), rights(*allow))).during_on(
                    Step::Landlock,
                    "allow",
                    path,
                )?,
            }
        }
        Ok(())
    }

    /// Lets `/dev/stdout` and its kin be opened again, with no more access than was passed.
    pub(in crate::unix) fn allow_streams(
        &self,
        streams: [BorrowedFd<'_>; 3],
        terminal: Option<BorrowedFd<'_>>,
    ) {
        for stream in streams.into_iter().chain(terminal) {
            let rights = match fcntl(stream, F_GETFL).map(|flags| flags & libc::O_ACCMODE) {
                Ok(libc::O_RDONLY) => AccessFs::ReadFile.into(),
                Ok(libc::O_WRONLY) => make_bitflags!(AccessFs::{WriteFile | Truncate}),
                _ => rights(Allow::Use),
            };
            // Pipes and sockets take no rule, and need none.
            let _ = self.allow(stream, rights & AccessFs::from_file(ABI::V9));
        }
    }

    fn allow(&self, beneath: BorrowedFd<'_>, rights: BitFlags<AccessFs>) -> nix::Result<()> {
        let add = |rights: BitFlags<AccessFs>| {
            let Some(ruleset) = self.ruleset.as_ref().filter(|_| !rights.is_empty()) else {
                return Ok(());
            };
            let rule =
                PathBeneath { allowed_access: rights.bits(), parent_fd: beneath.as_raw_fd() };
            // SAFETY: `rule` is live and has the layout that this rule type calls for.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_landlock_add_rule,
                    ruleset.as_raw_fd(),
                    RULE_PATH_BENEATH,
                    &raw const rule,
                    0,
                )
            };
            Errno::result(result).map(drop)
        };
        match add(rights & self.handled) {
            // A file cannot have a folder's rights.
            Err(Errno::EINVAL) => add(rights & self.handled & AccessFs::from_file(ABI::V9)),
            added => added,
        }
    }

    /// Applies the rules to the calling thread. It does not allocate.
    pub(in crate::unix) fn restrict_self(&self) -> nix::Result<()> {
        let Some(ruleset) = &self.ruleset else { return Ok(()) };
        // SAFETY: the call takes no pointers.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
        })
        .map(drop)
    }
}

fn create(
    spec: &Landlock,
    abi: ABI,
    files: BitFlags<AccessFs>,
) -> Result<Option<OwnedFd>, RulesetError> {
    let scopes = Scope::from_all(abi);
    let tcp = spec.tcp.as_ref().filter(|_| !AccessNet::from_all(abi).is_empty());
    if files.is_empty() && scopes.is_empty() && tcp.is_none() {
        return Ok(None);
    }
    // The plan was rated for this ABI, so a kernel that gives less is an error.
    let mut ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if !files.is_empty() {
        ruleset = ruleset.handle_access(files)?;
    }
    if !scopes.is_empty() {
        ruleset = ruleset.scope(scopes)?;
    }
    if tcp.is_some() {
        ruleset = ruleset.handle_access(make_bitflags!(AccessNet::{BindTcp | ConnectTcp}))?;
    }
    let connect = tcp
        .iter()
        .flat_map(|ports| &ports.connect)
        .map(|&port| NetPort::new(port, AccessNet::ConnectTcp));
    let bind = tcp
        .iter()
        .flat_map(|ports| &ports.bind)
        .map(|&port| NetPort::new(port, AccessNet::BindTcp));
    Ok(connect
        .chain(bind)
        .try_fold(ruleset.create()?, |ruleset, rule| ruleset.add_rule(rule))?
        .into())
}

fn rights(allow: Allow) -> BitFlags<AccessFs> {
    let withheld = make_bitflags!(AccessFs::{ResolveUnix | MakeBlock | IoctlDev});
    match allow {
        Allow::Read => make_bitflags!(AccessFs::{Execute | ReadFile | ReadDir}),
        Allow::Write => AccessFs::from_all(ABI::V9) & !withheld,
        Allow::WriteUnlisted => rights(Allow::Write) & !AccessFs::ReadDir,
        Allow::Use => {
            make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev})
        }
        Allow::Connect => AccessFs::ResolveUnix.into(),
    }
}
