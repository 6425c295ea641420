//! Building the native engine's file system and moving into it.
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
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::stat::{Mode, SFlag, mknod, umask};
use nix::unistd::{chdir, pivot_root};

use crate::unix::Step;
use crate::unix::failure::{During, Result};
use crate::unix::spec::{FileSystem, Mount, Mounted};
use crate::unix::sys::mount::{
    ITSELF, NO_DEVICES, NO_SUID, READ_ONLY, attach, clone_tree, open_exact, open_real, path_of,
    restrict,
};

/// Where a scratch file system is mounted while the root is built. Every Linux has this folder,
/// and no policy may grant it, so covering it hides no source.
const STAGING: &str = "/proc/sys";

const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const NONE: Option<&str> = None;

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 6] = [
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("fd", "/proc/self/fd"),
    ("core", "/proc/kcore"),
    ("ptmx", "pts/ptmx"),
];

/// Covers the host's `/proc` with one that shows this PID namespace.
pub(super) fn refresh_proc() -> Result<()> {
    make_private().during(Step::Root, "detach from the host's mounts")?;
    mount(Some("proc"), "/proc", Some("proc"), PLAIN | MsFlags::MS_NOEXEC, NONE)
        .during(Step::Proc, "mount /proc")
}

/// A mount that the host makes later would otherwise appear inside, and writable.
pub(super) fn make_private() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
}

/// Lets later mounts reach copies of this namespace. None gets out of its user namespace.
pub(super) fn make_shared() -> nix::Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SHARED, NONE)
}

pub(super) fn mount_tmpfs(at: &(impl nix::NixPath + ?Sized), options: &str) -> nix::Result<()> {
    mount(Some("tmpfs"), at, Some("tmpfs"), PLAIN, Some(options))
}

/// Mounts an overlay. Its folders are given by descriptor, so their names need no escaping.
pub(super) fn mount_overlay(
    at: &Path,
    lower: &OwnedFd,
    store: &OwnedFd,
    extra: &str,
) -> io::Result<()> {
    let (lower, store) = (path_of(lower), path_of(store));
    let permissions = fs::metadata(&lower)?.permissions();
    for name in ["upper", "work"] {
        let dir = format!("{store}/{name}");
        match fs::create_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            // The overlay's top folder takes its mode from the upper.
            made => made.and_then(|()| fs::set_permissions(&dir, permissions.clone()))?,
        }
    }
    let options =
        format!("lowerdir={lower},upperdir={store}/upper,workdir={store}/work,userxattr{extra}");
    Ok(mount(Some("overlay"), at, Some("overlay"), PLAIN, Some(options.as_str()))?)
}

pub(super) fn create_file(path: &(impl nix::NixPath + ?Sized), mode: u32) -> io::Result<()> {
    Ok(mknod(path, SFlag::S_IFREG, Mode::from_bits_truncate(mode), 0)?)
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

pub(super) struct Builder {
    callers_umask: Mode,
    /// How many entries the staging folder has.
    staged: usize,
    /// A finished `/dev`, which waits in the staging folder.
    dev: Option<OwnedFd>,
    /// Mounts that become read-only once everything inside them is in place.
    sealed: Vec<OwnedFd>,
}

impl Builder {
    /// Does the part that is the same for every sandbox. The mount namespace must have been made
    /// in a new user namespace, from which no mount spreads to the host.
    pub(super) fn begin() -> Result<Self> {
        let callers_umask = umask(Mode::empty());
        let mut builder = Self { callers_umask, staged: 0, dev: None, sealed: Vec::new() };
        mount_tmpfs(STAGING, "mode=0755").during(Step::Root, "mount the sandbox's root")?;
        let dev = builder.stage_dev();
        // These are the first calls that a kernel before 5.12 lacks, and another engine may do.
        let lacks_node = dev.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
        let step = if lacks_node { Step::Mount } else { Step::Root };
        builder.dev = Some(dev.during_on(step, "mount", "/dev")?);
        Ok(builder)
    }

    pub(super) fn build(mut self, files: &FileSystem) -> Result<()> {
        self.enter_new_root(files).during(Step::Root, "mount the sandbox's root")?;
        for mount in &files.mounts {
            let (step, action) = match mount.what {
                Mounted::Proc { .. } => (Step::Proc, "mount"),
                Mounted::Overlay { .. } => (Step::Overlay, "overlay"),
                _ => (Step::Mount, "mount"),
            };
            match self.place(mount) {
                // The user is replacing the file. Init finds the guard missing and has it put back.
                Err(error) if mount.is_guard && error.kind() == io::ErrorKind::NotFound => {}
                placed => placed.during_on(step, action, &mount.guest)?,
            }
        }
        self.seal_and_pivot(files).during(Step::Root, "move into the sandbox's root")?;
        umask(self.callers_umask);
        Ok(())
    }

    fn stage_dev(&mut self) -> io::Result<OwnedFd> {
        let dev = self.stage(|path| create_dir(path, 0o755))?;
        let tree = clone_tree(AT_FDCWD, dev.as_str())?;
        attach(&tree, AT_FDCWD, dev.as_str())?;
        fill_dev(dev.as_ref()).map(|()| tree)
    }

    fn enter_new_root(&mut self, files: &FileSystem) -> io::Result<()> {
        // No sooner: planning can make an automounter mount what the plan then names.
        make_private()?;
        let root = self.stage(|path| create_dir(path, 0o755))?;
        let tree = clone_tree(AT_FDCWD, files.root.as_deref().unwrap_or(OsStr::new(&root)))?;
        restrict(&tree, ITSELF, NO_SUID | NO_DEVICES, true)?;
        attach(&tree, AT_FDCWD, root.as_str())?;
        Ok(nix::unistd::fchdir(&tree)?)
    }

    fn seal_and_pivot(&self, files: &FileSystem) -> nix::Result<()> {
        self.sealed.iter().try_for_each(|tree| restrict(tree, ITSELF, READ_ONLY, false))?;
        if files.root.is_none() {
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
        Ok(clone_tree(AT_FDCWD, self.stage(create)?.as_str())?)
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
            Mounted::Hidden { is_dir: false, .. } => {
                point.mount(&self.stage_tree(|path| create_file(path, 0))?, false, READ_ONLY)
            }
            Mounted::Hidden { is_dir: true, searchable } => {
                self.place_sealed_dir(&point, if *searchable { 0o111 } else { 0 })
            }
            Mounted::Scratch { size: None, mode } => {
                point.bind(self.stage(|path| create_dir(path, *mode))?.as_ref(), true, 0)
            }
            Mounted::Scratch { size: Some(size), mode } => point
                .mount_by_path(|at| Ok(mount_tmpfs(at, &format!("mode={mode:o},size={size}"))?)),
            Mounted::Overlay { source } => {
                let store = open_real(self.stage(|path| create_dir(path, 0o700))?.as_ref())?;
                point.mount_by_path(|at| mount_overlay(at, &open_real(source)?, &store, ""))
            }
            Mounted::Proc { writable } => {
                let flags = PLAIN
                    | MsFlags::MS_NOEXEC
                    | if *writable { MsFlags::empty() } else { MsFlags::MS_RDONLY };
                point.mount_by_path(|at| {
                    Ok(nix::mount::mount(Some("proc"), at, Some("proc"), flags, NONE)?)
                })
            }
            Mounted::Dev => {
                let tree = self.dev.take().map_or_else(|| self.stage_dev(), Ok)?;
                point.mount(&tree, true, 0).map(|()| self.sealed.push(tree))
            }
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
        mount(Some(source), self.at, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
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

fn fill_dev(dev: &Path) -> io::Result<()> {
    for name in DEVICES {
        // Read-only stops chmod by the node's owner, but not writing to the device.
        let point = Point { at: &dev.join(name), is_fresh: true };
        point.bind(Path::new("/dev").join(name).as_os_str(), false, READ_ONLY)?;
    }
    DEVICE_LINKS.iter().try_for_each(|(name, target)| symlink(target, dev.join(name)))?;
    let pts = dev.join("pts");
    create_dir(&pts, 0o755)?;
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NOEXEC;
    Ok(mount(
        Some("devpts"),
        &pts,
        Some("devpts"),
        flags,
        Some("newinstance,ptmxmode=0666,mode=620"),
    )?)
}
