//! The host's half of a copy. The instance is alive and may be writing to the same folders, so all
//! goes by descriptor and no link there is followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, readlinkat, renameat};
use nix::sys::stat::{Mode, SFlag, fstatat, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};
use tar::{Builder, EntryType, Header};

/// Each level keeps a descriptor open.
const MAX_DEPTH: usize = 256;

fn open(folder: impl AsFd, name: &OsStr, flags: OFlag) -> nix::Result<File> {
    let flags = flags | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    openat(folder, name, flags, Mode::S_IRUSR | Mode::S_IWUSR).map(File::from)
}

/// Opens the folder at the absolute `path`. A link is followed only until `project` is reached.
pub(super) fn open_folder(path: &Path, project: &Path) -> io::Result<File> {
    let identity = |found: fs::Metadata| (found.dev(), found.ino());
    let (project, mut is_inside) = (project.metadata().map(identity).ok(), false);
    let mut folder = File::open("/")?;
    for name in path {
        let links = if is_inside { OFlag::O_NOFOLLOW } else { OFlag::empty() };
        folder =
            open(&folder, name, OFlag::O_DIRECTORY | links).map_err(|errno| {
                match readlinkat(&folder, name) {
                    Ok(_) if is_inside => io::Error::other(format!(
                        "{name:?} is a link that the instance could have made"
                    )),
                    _ => errno.into(),
                }
            })?;
        is_inside |= project == Some(identity(folder.metadata()?));
    }
    Ok(folder)
}

/// Writes a tarball that has `name` in `folder` as `member`. Devices, pipes and sockets are left out.
pub(super) fn pack(
    folder: &File,
    name: &OsStr,
    member: &Path,
    output: impl Write,
) -> io::Result<()> {
    let mut archive = Builder::new(BufWriter::new(output));
    append(&mut archive, folder, name, member)?;
    archive.into_inner()?.flush()
}

fn append(
    archive: &mut Builder<impl Write>,
    folder: &File,
    name: &OsStr,
    member: &Path,
) -> io::Result<()> {
    if member.iter().nth(MAX_DEPTH).is_some() {
        return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
    }
    let mut header = Header::new_gnu();
    let mode = fstatat(folder, name, AtFlags::AT_SYMLINK_NOFOLLOW)?.st_mode;
    match SFlag::from_bits_truncate(mode) & SFlag::S_IFMT {
        SFlag::S_IFLNK => {
            header.set_metadata(&folder.metadata()?);
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, member, readlinkat(folder, name)?)
        }
        SFlag::S_IFREG => {
            let file = open(folder, name, OFlag::O_NOFOLLOW)?;
            header.set_metadata(&file.metadata()?);
            // It may shrink or grow meanwhile.
            let contents = file.chain(io::repeat(0)).take(header.size()?);
            archive.append_data(&mut header, member, contents)
        }
        SFlag::S_IFDIR => {
            let inner = open(folder, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW)?;
            header.set_metadata(&inner.metadata()?);
            // GNU tar counts on uid 0 to fill a read-only folder, which inside it may not.
            let mut writable = header.clone();
            writable.set_mode(header.mode()? | 0o700);
            archive.append_data(&mut writable, member, io::empty())?;
            for name in list(&inner)? {
                append(archive, &inner, &name, &member.join(&name))?;
            }
            match header.mode()? == writable.mode()? {
                true => Ok(()),
                false => archive.append_data(&mut header, member, io::empty()),
            }
        }
        _ => Ok(()),
    }
}

fn list(folder: &File) -> io::Result<Vec<OsString>> {
    let mut entries = Dir::from_fd(OwnedFd::from(folder.try_clone()?))?;
    let names =
        entries.iter().map(|it| Ok(OsStr::from_bytes(it?.file_name().to_bytes()).to_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|it| it == "." || it == "..")).collect()
}

/// Moves `copy`, which is sbx's own, to `name` in `folder`. A folder that is there gets its entries.
pub(super) fn land(copy: &Path, folder: &File, name: &OsStr) -> io::Result<()> {
    let found = copy.symlink_metadata()?;
    let named = |cause: Errno| io::Error::other(format!("{name:?}: {}", cause.desc()));
    if found.is_dir() {
        let is_new = mkdirat(folder, name, Mode::S_IRWXU).is_ok();
        let inner = open(folder, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW).map_err(named)?;
        fs::set_permissions(copy, Permissions::from_mode(0o700))?;
        for name in list(&File::open(copy)?)? {
            land(&copy.join(&name), &inner, &name)?;
        }
        return if is_new { inner.set_permissions(found.permissions()) } else { Ok(()) };
    }
    match renameat(AT_FDCWD, copy, folder, name) {
        Err(Errno::EXDEV) => {}
        moved => return moved.map_err(named),
    }
    // What has the name stays until the copy is whole.
    let draft = &OsString::from(format!(".sbx-cp-{}", std::process::id()));
    let fill = || {
        if found.is_symlink() {
            return symlinkat(&fs::read_link(copy)?, folder, &**draft).map_err(named);
        }
        let mut file =
            open(folder, draft, OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL).map_err(named)?;
        io::copy(&mut File::open(copy)?, &mut file)?;
        file.set_permissions(found.permissions())?;
        file.set_modified(found.modified()?)
    };
    let landed = fill().and_then(|()| renameat(folder, &**draft, folder, name).map_err(named));
    landed.inspect_err(|_| _ = unlinkat(folder, &**draft, UnlinkatFlags::NoRemoveDir))
}
