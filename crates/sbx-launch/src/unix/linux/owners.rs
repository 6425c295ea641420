//! Giving an image's files the owners and set-id bits that they cannot have in the store.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::fstat;
use nix::unistd::fchownat;

use crate::setup::Users;
use crate::unix::failure::{During, Result, Step};
use crate::unix::sys::mount::{ITSELF, path_of};

/// In the layer, so that it is reset, forked and restored with what it stands for.
const APPLIED: &str = "/.sbx-owners";

/// Entries of `UID GID MODE PATH`, each ending in a NUL.
pub(in crate::unix) struct Table(Vec<u8>);

impl Table {
    /// The file is the host's, so this comes before the sandbox's root is entered.
    pub(in crate::unix) fn read(users: Option<&Users>) -> Result<Option<Self>> {
        let Some(path) = users.and_then(|users| users.owners.as_ref()) else { return Ok(None) };
        fs::read(path).map(Self).map(Some).during_on(Step::Users, "read", path)
    }

    /// Once for each layer, so that what commands change later stays.
    pub(in crate::unix) fn apply(&self) -> Result<()> {
        if fs::symlink_metadata(APPLIED).is_ok() {
            return Ok(());
        }
        let root = File::open("/").during(Step::Users, "open the root")?;
        for (owner, path) in self.0.split(|byte| *byte == 0).filter_map(parse) {
            let given = give(&root, path, owner);
            // It has gone or is covered, or the id is past the caller's range.
            let skipped =
                [Errno::ENOENT, Errno::ENOTDIR, Errno::ELOOP, Errno::EXDEV, Errno::EINVAL];
            if !given
                .as_ref()
                .is_err_and(|it| skipped.map(|it| Some(it as i32)).contains(&it.raw_os_error()))
            {
                given.during_on(Step::Users, "set the owner of", path)?;
            }
        }
        // Another run may have been first.
        let _ = File::create_new(APPLIED);
        Ok(())
    }
}

fn parse(entry: &[u8]) -> Option<([u32; 3], &OsStr)> {
    let mut fields = entry.splitn(4, |byte| *byte == b' ');
    let mut number = |radix| u32::from_str_radix(str::from_utf8(fields.next()?).ok()?, radix).ok();
    Some(([number(10)?, number(10)?, number(8)?], OsStr::from_bytes(fields.next()?)))
}

/// The image names the path, so it must not lead into the project or another mount.
fn give(root: &File, path: &OsStr, [uid, gid, mode]: [u32; 3]) -> io::Result<()> {
    let within = ResolveFlag::RESOLVE_BENEATH
        | ResolveFlag::RESOLVE_NO_SYMLINKS
        | ResolveFlag::RESOLVE_NO_XDEV;
    let flags = OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let file = openat2(root, path, OpenHow::new().flags(flags).resolve(within))?;
    fchownat(&file, ITSELF, Some(uid.into()), Some(gid.into()), AtFlags::AT_EMPTY_PATH)?;
    match fstat(&file)?.st_mode & libc::S_IFMT {
        libc::S_IFLNK => Ok(()),
        _ => fs::set_permissions(path_of(&file), Permissions::from_mode(mode)),
    }
}
