//! A sandbox that stays up between commands.

use std::ffi::OsStr;
use std::fmt;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sbx_policy::egress::AllowRule;
use sbx_policy::{Error, ErrorKind, Plan};

use crate::unix::Target;
use crate::unix::instance::{self, Handle, Owner};
use crate::{Command, Sandbox};

/// A sandbox that keeps its `/tmp`, home, caches, loopback and background processes between
/// commands. Commands may run at the same time, and each is as confined as a plain run.
///
/// It ends on [`stop`](Self::stop), when its last handle and command have gone, or with the
/// process that started it.
#[derive(Clone)]
pub struct Instance(Handle);

impl Sandbox {
    /// Starts a sandbox that stays up. The native, bwrap, landlock, docker and podman engines can.
    pub fn start(&self) -> Result<Instance, Error> {
        Owner::start(&self.0).map(|owner| Instance(Handle::Own(Arc::new(owner))))
    }
}

impl Instance {
    /// The instance that another process [`serve`](Self::serve)s at `socket`. `notify` is called
    /// with the warnings and network denials of each command, when it has ended.
    pub fn connect(
        socket: impl Into<PathBuf>,
        notify: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        Self(Handle::Remote(socket.into(), Arc::new(notify)))
    }

    /// A command that runs `program`, which is looked for on the `PATH` inside.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        Command::program(Target::Instance(self.0.clone()), program.as_ref())
    }

    /// A command that runs `script` with bash, or with sh where there is no bash.
    pub fn script(&self, script: impl AsRef<OsStr>) -> Command {
        Command::script(Target::Instance(self.0.clone()), script.as_ref())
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
    pub fn serve(
        &self,
        listener: UnixListener,
        idle_timeout: Option<Duration>,
    ) -> Result<(), Error> {
        match &self.0 {
            Handle::Own(owner) => instance::serve(owner, &listener, idle_timeout),
            Handle::Remote(..) => Err(Error::new(
                ErrorKind::Invalid,
                "this instance belongs to another process",
                "serve it from there",
            )),
        }
    }

    /// Every warning that has arisen since it started, whether or not an outcome has had it. That
    /// covers what processes in the background have done. Its owner can also ask after its end.
    pub fn warnings(&self) -> Result<Vec<String>, Error> {
        self.0.warnings()
    }

    /// Adds and withdraws hosts by name, and gives all that are allowed afterwards. Open connections
    /// to a withdrawn host are cut. Its policy must allow some host, or ask.
    pub fn change_hosts(
        &self,
        allowed: &[AllowRule],
        withdrawn: &[AllowRule],
    ) -> Result<Vec<AllowRule>, Error> {
        self.0.change_hosts(allowed, withdrawn)
    }

    /// Kills everything in the instance, and returns when it has gone.
    pub fn stop(&self) -> Result<(), Error> {
        self.0.stop()
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Instance").finish_non_exhaustive()
    }
}
