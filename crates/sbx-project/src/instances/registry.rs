//! The user's instances on disk.
//!
//! ```text
//! RUNTIME/instances/.lock                held briefly to add, check or remove an instance
//!                   NAME/lock            held by the owner for its life
//!                        socket
//!                        instance.json   there once it is ready
//!                        jobs/           detached commands
//! ```

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sbx_exec::{Error, ErrorKind, Instance, Outcome};
use sbx_policy::Plan;
use serde::{Deserialize, Serialize};

use super::files::{cannot, is_held, load, locked, make_private, names_in, save};
use super::name::Name;
use super::owner;
use crate::context::{Context, Observer};
use crate::options::{Options, Purpose};
use crate::project::Project;

/// It is named from inside its folder, since a socket's whole path may have only about 100 bytes.
const SOCKET: &str = "socket";
const RECORD: &str = "instance.json";

/// What others may know of an instance.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The process that serves it.
    pub pid: u32,
    /// The name of its engine.
    pub engine: String,
    /// For people: bytes that are not UTF-8 are replaced.
    pub project: String,
    /// Whether its writes are held.
    pub cow: bool,
    /// The name under which they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<String>,
    /// In seconds since 1970.
    pub started: u64,
}

/// The place of one instance, which need not exist.
pub struct Entry {
    /// Its name.
    pub name: Name,
    pub(super) root: PathBuf,
    dir: PathBuf,
    pub(super) observer: Arc<dyn Observer>,
}

/// The owner's hold on a name. The entry goes with it.
struct Claim<'a> {
    entry: &'a Entry,
    lock: File,
}

pub(super) fn root(context: &Context) -> PathBuf {
    context.dirs.runtime.join("instances")
}

/// The living instances, by name. What dead ones left is removed.
pub fn living(context: &Context) -> Result<Vec<Entry>, Error> {
    let mut names: Vec<Name> = names_in(&root(context))?;
    names.sort();
    let entries = names.into_iter().map(|name| Entry::new(context, name));
    entries.filter_map(|entry| entry.is_alive().map(|is| is.then_some(entry)).transpose()).collect()
}

impl Entry {
    /// The place of the instance `name`.
    pub fn new(context: &Context, name: Name) -> Self {
        let root = root(context);
        Self { dir: root.join(name.as_str()), root, name, observer: context.observer.clone() }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Keeps others from changing any entry.
    pub(super) fn lock_registry(&self) -> Result<File, Error> {
        locked(&self.root.join(".lock"))
    }

    /// Whether an owner holds it. If none does, what it left is removed.
    fn is_alive(&self) -> Result<bool, Error> {
        if !self.dir.exists() {
            return Ok(false);
        }
        let _registry = self.lock_registry()?;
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

    /// Fails unless the instance is running.
    pub fn require_alive(&self) -> Result<(), Error> {
        if self.is_alive()? {
            Ok(())
        } else {
            self.tell_left_warnings();
            Err(self.not_running())
        }
    }

    fn not_running(&self) -> Error {
        let name = &self.name;
        Error::new(
            ErrorKind::Invalid,
            format!("no instance named {name} is running"),
            format!("start it with `sbx start {name}`, or see `sbx ps`"),
        )
    }

    /// Starts the instance, calls `on_ready`, and serves it until it is stopped or has been idle
    /// for `idle_timeout`. The current directory changes for a moment.
    pub fn serve(
        &self,
        context: Context,
        options: &Options,
        idle_timeout: Option<Duration>,
        on_ready: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.tell_left_warnings();
        // First, because a plan hides only the state folders that exist.
        let (claim, listener) = self.claim(&context.cwd)?;
        let prepared = Project::open(context, options)?.prepare(Purpose::Run)?;
        let instance = Arc::new(prepared.sandbox().start()?);
        instance.plan().map_or(Ok(()), |plan| claim.publish(plan, prepared.context()))?;
        #[cfg(target_os = "linux")]
        owner::stop_when_unreachable(self.path(SOCKET), Arc::downgrade(&instance));
        on_ready()?;
        let served = instance.serve(listener, idle_timeout);
        self.leave_warnings(instance.warnings()?).and(served)
    }

    /// Takes the name. Whoever connects waits until the listener is served.
    fn claim(&self, cwd: &Path) -> Result<(Claim<'_>, UnixListener), Error> {
        make_private(&self.root)?;
        let registry = self.lock_registry()?;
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
        std::env::set_current_dir(cwd).map_err(cannot("return to", cwd))?;
        drop(registry);
        Ok((Claim { entry: self, lock }, listener))
    }

    /// Changes the current directory, which must stay until the instance's command has started.
    pub fn connect(&self) -> Result<Instance, Error> {
        std::env::set_current_dir(&self.dir).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => self.not_running(),
            _ => cannot("enter", &self.dir)(cause),
        })?;
        let observer = self.observer.clone();
        Ok(Instance::connect(SOCKET, move |text| observer.notice(text)))
    }

    /// As [`connect`](Self::connect), for a process whose current directory must stay.
    pub fn attach(&self) -> Result<(Instance, Record), Error> {
        self.require_alive()?;
        let record = self.record()?.ok_or_else(|| self.not_running())?;
        let dir = File::open(&self.dir).map_err(cannot("open", &self.dir))?;
        let socket = match cfg!(target_os = "linux") {
            true => format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into(),
            false => self.path(SOCKET),
        };
        let observer = self.observer.clone();
        let notify = move |text: &str| {
            let _open_as_long_as_the_instance = &dir;
            observer.notice(text);
        };
        Ok((Instance::connect(socket, notify), record))
    }

    /// Ends the instance, and tells its warnings once its owner has tidied up.
    pub fn stop(&self) -> Result<(), Error> {
        let ended = self.end();
        self.tell_left_warnings();
        ended
    }

    fn end(&self) -> Result<(), Error> {
        if !self.dir.exists() {
            return Err(self.not_running());
        }
        if !self.is_alive()? {
            self.observer.notice(&format!("the instance {} had already ended", self.name));
            return Ok(());
        }
        let lock = match File::open(self.path("lock")) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => opened.map_err(cannot("lock", &self.dir))?,
        };
        if self.connect().is_ok_and(|instance| owner::kill_if_silent(SOCKET, &instance)) {
            let (name, seconds) = (&self.name, owner::PATIENCE.as_secs());
            self.observer.notice(&format!("{name} was killed: it did not answer in {seconds} s"));
        } else {
            match self.connect().map(|instance| instance.stop()) {
                Ok(Err(refusal)) if refusal.kind() != ErrorKind::MissingPath => {
                    return Err(refusal);
                }
                Err(unreachable) if self.dir.exists() => return Err(unreachable),
                // An owner that no longer answers is on its way out.
                _ => {}
            }
        }
        lock.lock_shared().map_err(cannot("lock", &self.dir))?;
        self.is_alive().map(drop)
    }

    /// `None` until the instance is ready.
    pub fn record(&self) -> Result<Option<Record>, Error> {
        load(&self.path(RECORD))
    }

    /// The `outcome` of a command in the instance, with the changes that the instance holds.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn with_changes(&self, context: &Context, outcome: Outcome) -> Result<Outcome, Error> {
        #[cfg(target_os = "linux")]
        if let Ok(dir) = fs::read_link(self.path("held")) {
            use crate::options::ConfigFiles;
            let changes = self.record()?.and_then(|record| record.changes);
            let pending = |files| {
                let options = Options { dir: Some(dir.clone()), files, ..Options::default() };
                Project::open(context.clone(), &options)?
                    .with_changes(changes.as_deref())?
                    .held_changes()
            };
            // A configuration that is refused leaves the default guards.
            let pending =
                pending(ConfigFiles::UserAndProject).or_else(|_| pending(ConfigFiles::None))?;
            return Ok(crate::held::listed(outcome, &pending.layer().review()?));
        }
        Ok(outcome)
    }
}

impl Claim<'_> {
    fn publish(&self, plan: &Plan, context: &Context) -> Result<(), Error> {
        let record = Record {
            pid: std::process::id(),
            engine: plan.engine().to_string(),
            project: plan.project().to_string_lossy().into_owned(),
            cow: plan.policy().cow_layer().is_some(),
            changes: context.changes().map(Into::into),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        };
        if record.cow {
            let link = self.entry.path("held");
            std::os::unix::fs::symlink(plan.project(), &link).map_err(cannot("write", &link))?;
        }
        save(&self.entry.path(RECORD), &record)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        // If the entry was removed, the name may be another instance's by now.
        if let Ok(_registry) = self.entry.lock_registry()
            && self.lock.metadata().is_ok_and(|lock| lock.nlink() > 0)
        {
            let _ = fs::remove_dir_all(&self.entry.dir);
        }
    }
}
