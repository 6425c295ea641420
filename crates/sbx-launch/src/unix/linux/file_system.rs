//! Building the sandbox's file system and moving into it.
//!
//! The current directory is the new root throughout, so a relative path is inside the sandbox and
//! an absolute one is on the host.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::Path;

use nix::fcntl::AT_FDCWD;
use nix::mount::{MntFlags, umount2};
use nix::unistd::{chdir, pivot_root};

use super::mounts::{
    self, create_file, make_private, mount_devpts, mount_overlay, mount_proc, mount_tmpfs,
};
use crate::setup::{FileSystem, Mount, Mounted};
use crate::unix::failure::{During, Result, Step};
use crate::unix::sys::mount::{
    ITSELF, NO_DEVICES, NO_SUID, READ_ONLY, attach, clone_exact, clone_tree, open_exact, open_real,
    path_of, restrict,
};

/// Where a scratch file system is mounted while the root is built. Every Linux has this folder,
/// and no policy may grant it, so covering it hides no source.
const STAGING: &str = "/proc/sys";

/// The mount namespace must be init's own. Gives the folder that holds the overlays' writes.
pub(in crate::unix) fn build(wanted: &FileSystem, has_users: bool) -> Result<Option<OwnedFd>> {
    // No sooner: planning can make an automounter mount what the plan then names.
    let detach = || make_private().during(Step::Root, "detach from the host's mounts");
    match wanted {
        FileSystem::Unchanged => Ok(None),
        FileSystem::FreshProc => {
            detach()?;
            mount_proc("/proc".as_ref(), true).during(Step::Proc, "mount /proc").map(|()| None)
        }
        FileSystem::Built { root, mounts } => {
            detach()?;
            mounts::with_exact_modes(|| {
                Builder { has_users, ..Builder::default() }.build(root.as_deref(), mounts)
            })
        }
    }
}

fn create_dir(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    DirBuilder::new().mode(mode).create(path)
}

fn write_file(path: impl AsRef<Path>, contents: &[u8]) -> io::Result<()> {
    fs::File::options().write(true).create_new(true).mode(0o644).open(path)?.write_all(contents)
}

/// Runs `create`, making the folders above `path` first if they turn out to be missing.
fn with_parents(path: &Path, create: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match create() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().mode(0o755).recursive(true).create(path.parent().unwrap_or(path))?;
            create()
        }
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created,
    }
}

#[derive(Default)]
struct Builder {
    /// Whether set-id bits count in the root.
    has_users: bool,
    /// How many entries the staging folder has.
    staged: usize,
    /// Mounts that become read-only once everything inside them is in place.
    sealed: Vec<OwnedFd>,
}

impl Builder {
    fn build(mut self, root: Option<&OsStr>, mounts: &[Mount]) -> Result<Option<OwnedFd>> {
        // A kernel before 5.12 lacks the calls for this, and another engine may do.
        self.enter_new_root(root).during(Step::Root, "mount the sandbox's root")?;
        for mount in mounts {
            let (step, action) = match mount.what {
                Mounted::Proc { .. } => (Step::Proc, "mount"),
                Mounted::Devpts => (Step::Root, "mount"),
                Mounted::Overlay { .. } => (Step::Overlay, "overlay"),
                _ if mount.is_guard => (Step::PlaceGuard, "mount"),
                _ => (Step::Mount, "mount"),
            };
            match self.place(mount) {
                // The user is replacing the file. Init finds the guard missing and has it put back.
                Err(error) if mount.is_guard && error.kind() == io::ErrorKind::NotFound => {}
                placed => placed.during_on(step, action, &mount.guest)?,
            }
        }
        let staging = open_real(STAGING.as_ref()).ok();
        self.seal_and_pivot(root.is_none()).during(Step::Root, "move into the sandbox's root")?;
        Ok(staging)
    }

    fn enter_new_root(&mut self, source: Option<&OsStr>) -> io::Result<()> {
        mount_tmpfs(STAGING, "mode=0755")?;
        let root = self.stage(|path| create_dir(path, 0o755))?;
        let tree = clone_tree(AT_FDCWD, source.unwrap_or(OsStr::new(&root)))?;
        restrict(&tree, ITSELF, NO_DEVICES | if self.has_users { 0 } else { NO_SUID }, true)?;
        attach(&tree, AT_FDCWD, root.as_str())?;
        Ok(nix::unistd::fchdir(&tree)?)
    }

    fn seal_and_pivot(&self, is_read_only: bool) -> nix::Result<()> {
        self.sealed.iter().try_for_each(|tree| restrict(tree, ITSELF, READ_ONLY, false))?;
        if is_read_only {
            restrict(AT_FDCWD, ".", READ_ONLY, false)?;
        }
        pivot_root(".", ".")?;
        umount2(".", MntFlags::MNT_DETACH)?;
        chdir("/")
    }

    /// Creates something in the staging folder, and gives its path.
    fn stage(&mut self, create: impl FnOnce(&str) -> io::Result<()>) -> io::Result<String> {
        self.staged += 1;
        let path = format!("{STAGING}/{}", self.staged);
        create(&path).map(|()| path)
    }

    /// Like [`stage`](Self::stage), as a detached mount. That is cheaper than a new file system.
    fn stage_tree(&mut self, create: impl FnOnce(&str) -> io::Result<()>) -> io::Result<OwnedFd> {
        Ok(clone_exact(&self.stage(create)?)?)
    }

    fn place(&mut self, mount: &Mount) -> io::Result<()> {
        let at = Path::new(&mount.guest).strip_prefix("/").map_err(io::Error::other)?;
        let point = Point { at, is_fresh: mount.is_fresh };
        match &mount.what {
            Mounted::Bind { source, is_dir, writable, swappable } => {
                let attributes = NO_DEVICES | if *writable { 0 } else { READ_ONLY };
                match swappable {
                    true => {
                        point.mount(&clone_tree(open_real(source)?, ITSELF)?, *is_dir, attributes)
                    }
                    false => point.bind(source, *is_dir, attributes),
                }
            }
            Mounted::Device { source, is_dir } => point.bind(source, *is_dir, READ_ONLY),
            Mounted::Pin => {
                let place = open_exact(at.as_os_str())?;
                Ok(attach(clone_tree(&place, ITSELF)?, &place, ITSELF)?)
            }
            // A nested bubblewrap would otherwise try to remount it by its path, and fail.
            Mounted::LinkOver(target) => {
                point.mount(&self.stage_tree(|path| symlink(target, path))?, false, READ_ONLY)
            }
            Mounted::BlankFile => {
                point.mount(&self.stage_tree(|path| create_file(path, 0))?, false, READ_ONLY)
            }
            Mounted::SealedDir { mode } => self.place_sealed_dir(&point, *mode),
            Mounted::Scratch { size: None, mode } => {
                point.bind(self.stage(|path| create_dir(path, *mode))?.as_ref(), true, 0)
            }
            Mounted::Scratch { size: Some(size), mode } => point
                .mount_by_path(|at| Ok(mount_tmpfs(at, &format!("mode={mode:o},size={size}"))?)),
            Mounted::Overlay { layers, name } => {
                let store = Path::new(STAGING).join(name);
                create_dir(&store, 0o700)?;
                let layers: std::result::Result<Vec<_>, _> =
                    layers.iter().map(|it| open_real(it)).collect();
                let (layers, store) = (layers?, open_real(store.as_os_str())?);
                point.mount_by_path(|at| mount_overlay(at, &layers, &store, mounts::PLAIN, ""))
            }
            Mounted::Proc { writable } => point.mount_by_path(|at| mount_proc(at, *writable)),
            Mounted::Devpts => point.mount_by_path(mount_devpts),
            Mounted::File(contents) if mount.is_fresh => {
                with_parents(at, || write_file(at, contents))
            }
            Mounted::File(contents) => {
                point.mount(&self.stage_tree(|path| write_file(path, contents))?, false, READ_ONLY)
            }
            Mounted::Symlink(target) if mount.is_fresh => with_parents(at, || symlink(target, at)),
            Mounted::Symlink(_) => Err(io::Error::other("a link cannot be made in a host folder")),
        }
    }

    fn place_sealed_dir(&mut self, point: &Point<'_>, mode: u32) -> io::Result<()> {
        let tree = self.stage_tree(|path| create_dir(path, mode))?;
        // Only a folder that can be entered gets mount points, and so has to wait.
        point.mount(&tree, true, if mode == 0 { READ_ONLY } else { 0 })?;
        self.sealed.extend((mode != 0).then_some(tree));
        Ok(())
    }
}

/// A place to mount on.
struct Point<'a> {
    at: &'a Path,
    is_fresh: bool,
}

impl Point<'_> {
    fn create(&self, is_dir: bool) -> io::Result<()> {
        with_parents(self.at, || {
            if is_dir { create_dir(self.at, 0o755) } else { create_file(self.at, 0o444) }
        })
    }

    fn mount(&self, tree: &OwnedFd, is_dir: bool, attributes: u64) -> io::Result<()> {
        if attributes != 0 {
            restrict(tree, ITSELF, attributes | NO_SUID, true)?;
        }
        if self.is_fresh {
            self.create(is_dir)?;
            Ok(attach(tree, AT_FDCWD, self.at)?)
        } else {
            Ok(attach(tree, open_real(self.at.as_os_str())?, ITSELF)?)
        }
    }

    /// Binds a path that nothing untrusted can swap.
    fn bind(&self, source: &OsStr, is_dir: bool, attributes: u64) -> io::Result<()> {
        if !self.is_fresh {
            return self.mount(&clone_tree(AT_FDCWD, source)?, is_dir, attributes);
        }
        // Nor can a fresh point be swapped, and the plain call spares a temporary namespace.
        self.create(is_dir)?;
        mounts::bind(source, self.at)?;
        match attributes {
            0 => Ok(()),
            _ => Ok(restrict(AT_FDCWD, self.at, attributes | NO_SUID, true)?),
        }
    }

    fn mount_by_path(&self, mount: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        if self.is_fresh {
            self.create(true)?;
            return mount(self.at);
        }
        let place = open_real(self.at.as_os_str())?;
        mount(Path::new(&path_of(&place)))
    }
}
