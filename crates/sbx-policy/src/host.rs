//! The view of a host that a policy is resolved against.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::Holding;

/// What is at a path, without following a final symbolic link.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// A folder.
    Dir,
    /// A regular file or a named pipe.
    File,
    /// A symbolic link, with its target.
    Symlink(PathBuf),
    /// A Unix socket.
    Socket,
    /// A character or block device.
    Device,
}

/// Read-only access to a host's file system. Any method that is added will have a default.
pub trait HostFs {
    /// What is at `path`, none of whose parents is a link.
    fn entry(&self, path: &Path) -> io::Result<Entry>;

    /// The names in the folder `dir`, each with whether it is a folder and not a link to one.
    fn list(&self, dir: &Path) -> io::Result<Vec<(OsString, bool)>>;

    /// The contents of a small file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
}

/// Who runs the command.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct User {
    /// The user id.
    pub uid: u32,
    /// The primary group id.
    pub gid: u32,
    /// The login name.
    pub name: String,
    /// The home directory.
    pub home: PathBuf,
    /// The other groups that it is in. They only apply where users are mapped.
    pub groups: Vec<u32>,
}

impl User {
    /// A user with these ids, login name and home directory.
    pub fn new(uid: u32, gid: u32, name: impl Into<String>, home: impl Into<PathBuf>) -> Self {
        Self { uid, gid, name: name.into(), home: home.into(), groups: Vec::new() }
    }
}

/// How a tool uses its cache, which decides what stands in when there is no overlay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheUse {
    /// An offline build only reads it.
    ReadsOffline,
    /// The tool fails unless it can write to it.
    AlwaysWrites,
}

/// Something that detection found and the default sandbox provides.
#[derive(Debug, Clone)]
pub(crate) enum Provision {
    Toolchain(PathBuf),
    Cache(PathBuf, CacheUse),
    PrivateDir(PathBuf),
    File(PathBuf, Vec<u8>),
}

/// A git directory outside the project.
#[derive(Debug, Clone)]
pub(crate) struct GitDir {
    pub(crate) path: PathBuf,
    /// The relative paths by which the project and the git directory find each other.
    pub(crate) relative: Option<(PathBuf, PathBuf)>,
}

/// A host: its file system, its user, and what was detected on it.
#[derive(Clone)]
#[must_use]
pub struct Host<'fs> {
    pub(crate) fs: &'fs dyn HostFs,
    pub(crate) user: User,
    pub(crate) cwd: PathBuf,
    pub(crate) logical_cwd: Option<PathBuf>,
    pub(crate) provisions: Vec<Provision>,
    pub(crate) git_dirs: Vec<GitDir>,
    pub(crate) git_guarded: Vec<(PathBuf, Holding)>,
    pub(crate) removable: Vec<PathBuf>,
    pub(crate) state_dirs: Vec<PathBuf>,
    pub(crate) engine_sockets: Vec<PathBuf>,
    pub(crate) ssh_agent: Option<PathBuf>,
}

impl<'fs> Host<'fs> {
    /// A host on which `user` stands in the folder `cwd`, a real absolute path.
    pub fn new(fs: &'fs dyn HostFs, user: User, cwd: impl Into<PathBuf>) -> Self {
        Self {
            fs,
            user,
            cwd: cwd.into(),
            logical_cwd: None,
            provisions: Vec::new(),
            git_dirs: Vec::new(),
            git_guarded: Vec::new(),
            removable: Vec::new(),
            state_dirs: Vec::new(),
            engine_sockets: Vec::new(),
            ssh_agent: None,
        }
    }

    /// Sets the shell's name for the current directory, `$PWD`, which then works inside too.
    pub fn logical_cwd(mut self, path: impl Into<PathBuf>) -> Self {
        self.logical_cwd = Some(self.cwd.join(path.into()));
        self
    }

    /// Adds a toolchain, which is shown read-only if it exists.
    pub fn toolchain(mut self, path: impl Into<PathBuf>) -> Self {
        self.provisions.push(Provision::Toolchain(path.into()));
        self
    }

    /// Adds a package cache, which is shown as a disposable overlay if it exists.
    pub fn cache(mut self, path: impl Into<PathBuf>, usage: CacheUse) -> Self {
        self.provisions.push(Provision::Cache(path.into(), usage));
        self
    }

    /// Adds a tool's home, which is replaced by an empty writable folder if it exists.
    pub fn private_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.provisions.push(Provision::PrivateDir(path.into()));
        self
    }

    /// Adds a generated file in the private home or in a [`private_dir`](Self::private_dir).
    pub fn file(mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        self.provisions.push(Provision::File(path.into(), contents.into()));
        self
    }

    /// Adds the project's git directory, when it lies outside and points back at the project.
    pub fn git_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.git_dirs.push(GitDir { path: path.into(), relative: None });
        self
    }

    /// Like [`git_dir`](Self::git_dir), for one that the project reaches by the relative path
    /// `there` and that points `back` by another, as a submodule's does.
    pub fn relative_git_dir(mut self, path: PathBuf, there: PathBuf, back: PathBuf) -> Self {
        self.git_dirs.push(GitDir { path, relative: Some((there, back)) });
        self
    }

    /// Adds a path through which git would run code on the host.
    pub fn git_guarded(self, path: impl Into<PathBuf>) -> Self {
        self.git_held(path, Holding::Refuse)
    }

    /// As [`git_guarded`](Self::git_guarded), with the way to guard it when changes are held.
    pub fn git_held(mut self, path: impl Into<PathBuf>, holding: Holding) -> Self {
        self.git_guarded.push((path.into(), holding));
        self
    }

    /// Adds a protected folder that git removes. When changes are held, nothing is mounted in it.
    pub fn removable(mut self, path: impl Into<PathBuf>) -> Self {
        self.removable.push(path.into());
        self
    }

    /// Adds a folder of sbx's own state, which no sandbox may see.
    pub fn state_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.state_dirs.push(path.into());
        self
    }

    /// Adds a container engine's socket to the well-known ones, none of which may be granted.
    pub fn engine_socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.engine_sockets.push(path.into());
        self
    }

    /// Sets the SSH agent's socket.
    pub fn ssh_agent(mut self, path: impl Into<PathBuf>) -> Self {
        self.ssh_agent = Some(path.into());
        self
    }
}
