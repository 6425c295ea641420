//! A sandbox that stays up between commands.

mod owner;
mod remote;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use owner::{Owner, Ticket};
use remote::Client;
use sbx_launch::unix::Link;
use sbx_launch::unix::spec::Job;
use sbx_policy::{Error, ErrorKind, Plan};

use super::live::{Ended, Terms};
use crate::command::Target;
use crate::sandbox::Notify;
use crate::{Command, Outcome, Sandbox};

/// A sandbox that keeps its `/tmp`, home, caches, loopback and background processes between
/// commands. Commands may run at the same time, and each is as confined as a plain run.
///
/// It ends on [`stop`](Self::stop), when its last handle and command have gone, or with the
/// process that started it.
#[derive(Clone)]
pub struct Instance(Handle);

#[derive(Clone)]
enum Handle {
    Own(Arc<Owner>),
    Remote(PathBuf, Notify),
}

impl Sandbox {
    /// Starts a sandbox that stays up. The native, bwrap, docker and podman engines can.
    pub fn start(&self) -> Result<Instance, Error> {
        Owner::start(self).map(|owner| Instance(Handle::Own(Arc::new(owner))))
    }
}

impl Instance {
    /// The instance that another process [`serve`](Self::serve)s at `socket`. `notify` is called
    /// with the warnings and network denials of each command, when it has ended.
    #[doc(hidden)]
    pub fn connect(
        socket: impl Into<PathBuf>,
        notify: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self(Handle::Remote(socket.into(), Arc::new(notify)))
    }

    /// A command that runs `program`, which is looked for on the `PATH` inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::program(Target::Instance(self.clone()), program.as_ref())
    }

    /// A command that runs `script` with bash, or with sh where there is no bash.
    pub fn script(&self, script: impl AsRef<OsStr>) -> Command {
        Command::script(Target::Instance(self.clone()), script.as_ref())
    }

    /// The plan that it runs on; `None` for an instance of another process.
    pub fn plan(&self) -> Option<&Plan> {
        match &self.0 {
            Handle::Own(owner) => Some(owner.plan()),
            Handle::Remote(..) => None,
        }
    }

    /// Lets other processes [`connect`](Self::connect) through `listener`, until the instance ends
    /// or no command has run for `idle_timeout`. The instance has ended when this returns.
    ///
    /// Whoever can connect can run commands, so the socket belongs in a private folder that the
    /// sandbox cannot see. On Linux, a process of another PID namespace is refused.
    #[doc(hidden)]
    pub fn serve(
        &self,
        listener: std::os::unix::net::UnixListener,
        idle_timeout: Option<Duration>,
    ) -> Result<(), Error> {
        match &self.0 {
            Handle::Own(owner) => remote::serve(owner, &listener, idle_timeout),
            Handle::Remote(..) => Err(Error::new(
                ErrorKind::Invalid,
                "this instance belongs to another process",
                "serve it from there",
            )),
        }
    }

    /// Kills everything in the instance, and returns when it has gone.
    pub fn stop(&self) -> Result<(), Error> {
        match &self.0 {
            Handle::Own(owner) => owner.stop(),
            Handle::Remote(socket, _) => Client::connect(socket)?.stop()?,
        }
        Ok(())
    }

    /// Makes room for one command.
    pub(super) fn visit(&self) -> Result<Visit, Error> {
        match &self.0 {
            Handle::Own(owner) => {
                let (ticket, link) = owner.open()?;
                Ok(Visit {
                    link,
                    terms: Terms::of(owner.plan()),
                    way: Way::Own(owner.clone(), ticket),
                })
            }
            Handle::Remote(socket, notify) => {
                let client = Client::connect(socket)?;
                let (terms, link) = client.open()?;
                Ok(Visit { link, terms, way: Way::Remote(client, notify.clone()) })
            }
        }
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").finish_non_exhaustive()
    }
}

/// One command's stay in an instance.
pub(super) struct Visit {
    link: Link,
    pub(super) terms: Terms,
    way: Way,
}

enum Way {
    Own(Arc<Owner>, Ticket),
    Remote(Client, Notify),
}

impl Visit {
    pub(super) fn link(&self) -> &Link {
        &self.link
    }

    pub(super) fn complete(&self, job: Job, terminal: Option<&Path>) -> Result<Job, Error> {
        match &self.way {
            Way::Own(owner, ticket) => owner.complete(*ticket, job, terminal),
            Way::Remote(client, _) => client.complete(job, terminal),
        }
    }

    pub(super) fn conclude(&self, ended: Ended) -> Result<Outcome, Error> {
        match &self.way {
            Way::Own(owner, ticket) => owner.conclude(*ticket, &ended),
            Way::Remote(client, notify) => {
                let outcome = client.conclude(ended)?;
                let exact = outcome
                    .denials
                    .iter()
                    .filter(|denial| !denial.inferred)
                    .map(ToString::to_string);
                outcome.warnings.iter().cloned().chain(exact).for_each(|notice| notify(&notice));
                Ok(outcome)
            }
        }
    }
}
