//! The user's instances on disk.
//!
//! ```text
//! RUNTIME/instances/.lock                held briefly to add, check or remove an instance
//!                   NAME/lock            held by the owner for its life
//!                        socket
//!                        instance.json   there once it is ready
//!                        jobs/           detached commands
//! ```

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use sbx_exec::{Error, ErrorKind, Instance};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::output;

const VERSION: u64 = 1;
/// It is named from inside its folder, since a socket's whole path may have only about 100 bytes.
const SOCKET: &str = "socket";
const RECORD: &str = "instance.json";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(String);

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.len() <= 64
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next));
        is_valid.then(|| Self(text.into())).ok_or(
            "use up to 64 letters, digits, `.`, `_` and `-`, and begin with a letter or digit",
        )
    }
}

impl Name {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What others may know of an instance.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) pid: u32,
    pub(super) engine: String,
    /// For people: bytes that are not UTF-8 are replaced.
    pub(super) project: String,
    pub(super) cow: bool,
    /// In seconds since 1970.
    pub(super) started: u64,
}

/// The place of one instance, which need not exist.
pub(super) struct Entry {
    pub(super) name: Name,
    root: PathBuf,
    dir: PathBuf,
}

/// The owner's hold on a name. The entry goes with it.
pub(super) struct Claim<'a> {
    entry: &'a Entry,
    _lock: File,
}

fn root(context: &Context) -> PathBuf {
    context.dirs.runtime.join("instances")
}

/// The living instances, by name. What dead ones left is removed.
pub(super) fn living(context: &Context) -> Result<Vec<Entry>, Error> {
    let mut names: Vec<Name> = names_in(&root(context))?;
    names.sort();
    let entries = names.into_iter().map(|name| Entry::new(context, name));
    entries.filter_map(|entry| entry.is_alive().map(|is| is.then_some(entry)).transpose()).collect()
}

impl Entry {
    pub(super) fn new(context: &Context, name: Name) -> Self {
        let root = root(context);
        Self { dir: root.join(name.as_str()), root, name }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub(super) fn exists(&self) -> bool {
        self.dir.exists()
    }

    /// Keeps others from changing any entry.
    pub(super) fn take_turn(&self) -> Result<File, Error> {
        locked(&self.root.join(".lock"))
    }

    /// Whether an owner holds it. If none does, what it left is removed.
    pub(super) fn is_alive(&self) -> Result<bool, Error> {
        if !self.exists() {
            return Ok(false);
        }
        let _turn = self.take_turn()?;
        self.remove_unless_held()
    }

    fn remove_unless_held(&self) -> Result<bool, Error> {
        if is_held(&self.path("lock"))? {
            return Ok(true);
        }
        match fs::remove_dir_all(&self.dir) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(cannot("remove", &self.dir)(cause))
            }
            _ => Ok(false),
        }
    }

    pub(super) fn require_alive(&self) -> Result<(), Error> {
        if self.is_alive()? { Ok(()) } else { Err(self.not_running()) }
    }

    pub(super) fn not_running(&self) -> Error {
        let name = &self.name;
        Error::new(
            ErrorKind::Invalid,
            format!("no instance named {name} is running"),
            format!("start it with `sbx start {name}`, or see `sbx ps`"),
        )
    }

    /// Takes the name. Whoever connects waits until the listener is served.
    pub(super) fn claim(&self, context: &Context) -> Result<(Claim<'_>, UnixListener), Error> {
        make_private(&self.root)?;
        let turn = self.take_turn()?;
        if self.remove_unless_held()? {
            let name = &self.name;
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("an instance named {name} is already running"),
                format!("choose another name, or end it with `sbx stop {name}`"),
            ));
        }
        make_private(&self.dir)?;
        let lock = locked(&self.path("lock"))?;
        let listener = std::env::set_current_dir(&self.dir)
            .and_then(|()| UnixListener::bind(SOCKET))
            .map_err(cannot("listen in", &self.dir))?;
        std::env::set_current_dir(&context.cwd).map_err(cannot("return to", &context.cwd))?;
        drop(turn);
        Ok((Claim { entry: self, _lock: lock }, listener))
    }

    /// Changes the current directory, which must stay until the instance's command has started.
    pub(super) fn connect(&self) -> Result<Instance, Error> {
        std::env::set_current_dir(&self.dir).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => self.not_running(),
            _ => cannot("enter", &self.dir)(cause),
        })?;
        Ok(Instance::connect(SOCKET, output::say))
    }

    /// Ends the instance, and returns when its owner has tidied up.
    pub(super) fn stop(&self) -> Result<(), Error> {
        let Ok(lock) = File::open(self.path("lock")) else { return Ok(()) };
        match self.connect().map(|instance| instance.stop()) {
            Ok(Err(refusal)) if refusal.kind() != ErrorKind::MissingPath => return Err(refusal),
            // An owner that no longer answers is on its way out.
            _ => {}
        }
        lock.lock_shared().map_err(cannot("lock", &self.dir))?;
        self.is_alive().map(drop)
    }

    pub(super) fn record(&self) -> Result<Option<Record>, Error> {
        load(&self.path(RECORD))
    }

    /// The project whose changes the instance holds, if it does.
    #[cfg(target_os = "linux")]
    pub(super) fn held_project(&self) -> Option<PathBuf> {
        fs::read_link(self.path("held")).ok()
    }
}

impl Claim<'_> {
    pub(super) fn publish(&self, record: &Record, project: &Path) -> Result<(), Error> {
        if record.cow {
            let link = self.entry.path("held");
            std::os::unix::fs::symlink(project, &link).map_err(cannot("write", &link))?;
        }
        save(&self.entry.path(RECORD), record)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Ok(_turn) = self.entry.take_turn() {
            let _ = fs::remove_dir_all(&self.entry.dir);
        }
    }
}

fn make_private(dir: &Path) -> Result<(), Error> {
    let make = || {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        if dir.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))
    };
    make().map_err(cannot("use", dir))
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let hint = "check that folder, or choose another with SBX_HOME";
        Error::new(ErrorKind::Setup, format!("cannot {verb} {path:?}: {cause}"), hint)
    }
}

pub(super) fn locked(path: &Path) -> Result<File, Error> {
    let file = File::options().append(true).create(true).open(path);
    file.and_then(|file| file.lock().map(|()| file)).map_err(cannot("lock", path))
}

pub(super) fn is_held(path: &Path) -> Result<bool, Error> {
    match File::open(path).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(cause)) if cause.kind() != io::ErrorKind::NotFound => {
            Err(cannot("lock", path)(cause))
        }
        _ => Ok(false),
    }
}

/// The names in `dir` that are a `T`.
pub(super) fn names_in<T: std::str::FromStr>(dir: &Path) -> Result<Vec<T>, Error> {
    match fs::read_dir(dir) {
        Ok(entries) => {
            Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect())
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(cannot("read", dir)(cause)),
    }
}

pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let write = || {
        let mut document = serde_json::to_value(value)?;
        document["version"] = VERSION.into();
        let temporary = path.with_extension("new");
        fs::write(&temporary, document.to_string())?;
        fs::rename(temporary, path)
    };
    write().map_err(cannot("write", path))
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    let bytes = match fs::read(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(cannot("read", path))?,
    };
    let document: serde_json::Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let problem = match document["version"].as_u64() {
        Some(version) if version > VERSION => {
            format!("has format version {version}, from a newer sbx")
        }
        _ => match serde_json::from_value(document) {
            Ok(value) => return Ok(Some(value)),
            Err(_) => "is damaged".into(),
        },
    };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{path:?} {problem}"),
        "stop that instance and start it again",
    ))
}
