//! The owner's end of a sandbox.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use nix::unistd::Pid;

use super::entry::{self, Role};
use super::failure::{During, Result};
use super::spec::{Groundwork, Guard, Isolation, Setup};
use super::sys::process;
use super::{Channel, Event, Failure, Request, Spawner, Step};

/// A sandbox, or one command of an instance. Dropping it ends that, and waits until it is gone.
#[derive(Debug)]
pub struct Link {
    channel: Channel,
    child: Option<Pid>,
    /// The standard error of a program that may fail before init can speak.
    diagnostics: Option<(Step, PipeReader)>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    mender: Option<(Spawner, Vec<Guard>)>,
}

/// An init that is laying its groundwork. Dropping it ends that.
#[derive(Debug)]
pub struct HeadStart {
    link: Link,
    groundwork: Groundwork,
}

impl HeadStart {
    /// `None` if this process may not be forked, or this is not Linux.
    pub fn begin(groundwork: Groundwork, spawner: &Spawner) -> Result<Option<Self>> {
        #[cfg(target_os = "linux")]
        if let Some(single) = spawner.forkable() {
            let (channel, far) = Channel::pair().during(Step::Supervise, "open a channel")?;
            let mut link = Link::from(channel);
            link.child = Some(super::linux::begin(&groundwork, &far, single)?);
            return Ok(Some(Self { link, groundwork }));
        }
        let _ = (groundwork, spawner);
        Ok(None)
    }
}

impl Link {
    /// Begins to set a sandbox up. [`Event::Ready`] follows; requests may be sent before that.
    /// A head start that does not fit `setup` is ended.
    pub fn start(setup: &Setup, spawner: &Spawner, head_start: Option<HeadStart>) -> Result<Self> {
        let groundwork = setup.groundwork();
        let fits = |begun: &HeadStart| groundwork.as_ref() == Some(&begun.groundwork);
        let fitting = match (head_start.filter(fits), groundwork) {
            (None, Some(groundwork)) => HeadStart::begin(groundwork, spawner)?,
            (fitting, _) => fitting,
        };
        let awaits_setup = fitting.is_some() || matches!(setup.isolation, Isolation::Bwrap(_));
        let mut link = match fitting {
            Some(begun) => begun.link,
            None => {
                let (channel, far) = Channel::pair().during(Step::Supervise, "open a channel")?;
                let mut link = Self::from(channel);
                link.child = Some(link.start_first_process(setup, spawner, far)?);
                link
            }
        };
        if awaits_setup {
            // If it has failed already, the next event says why.
            let _ = link.channel.send(setup, &[]);
        }
        link.mender = Some((spawner.clone(), setup.guards.clone()));
        Ok(link)
    }

    fn start_first_process(
        &mut self,
        setup: &Setup,
        spawner: &Spawner,
        far: Channel,
    ) -> Result<Pid> {
        let step =
            if let Isolation::Bwrap(_) = setup.isolation { Step::Bwrap } else { Step::Helper };
        let mut open_diagnostics = || {
            let (reader, writer) = io::pipe().during(Step::Supervise, "open a pipe")?;
            self.diagnostics = Some((step, reader));
            Ok(OwnedFd::from(writer))
        };
        #[cfg(target_os = "linux")]
        if let Isolation::Bwrap(bwrap) = &setup.isolation
            && setup.layers.is_empty()
            && setup.mount_points.is_empty()
        {
            let diagnostics = open_diagnostics()?;
            return super::linux::bwrap::spawn(bwrap, &spawner.helper, &far, &diagnostics, None);
        }
        #[cfg(target_os = "linux")]
        if let Isolation::Processes = setup.isolation
            && let Some(single) = spawner.forkable()
        {
            return super::linux::namespaces::spawn_over_host_files(setup, &far, single);
        }
        let diagnostics = open_diagnostics()?;
        if let Some(single) = spawner.forkable() {
            let launch = |single| {
                entry::report(&far, || entry::launch(setup, &far, Some(diagnostics), single))
            };
            return single.fork(0, launch).during(Step::Supervise, "start a process");
        }
        let pid = spawner.spawn(Role::Launch, far, diagnostics.into())?;
        let _ = self.channel.send(setup, &[]);
        Ok(pid)
    }

    /// Opens a channel for one more command of an instance.
    pub fn attach(&self) -> io::Result<Channel> {
        let (near, far) = Channel::pair()?;
        self.send(&Request::Attach, &[far.as_fd()])?;
        Ok(near)
    }

    /// Gives a way to make sockets in the sandbox's network namespace.
    pub fn socket_maker(&self) -> io::Result<SocketMaker> {
        let (near, far) = Channel::pair()?;
        self.send(&Request::ServeSockets, &[far.as_fd()])?;
        Ok(SocketMaker(Mutex::new(near)))
    }

    pub fn send(&self, request: &Request, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.channel.send(request, fds)
    }

    /// Waits for the next event. [`Event::GuardsDown`] is only returned once they are back.
    pub fn receive(&self) -> Result<(Event, Option<OwnedFd>)> {
        let received = self.channel.receive().during(Step::Supervise, "hear from the sandbox")?;
        let (event, mut fds) = received.ok_or_else(|| self.explain_silence())?;
        match event {
            Event::Failed(failure) => return Err(failure),
            #[cfg(target_os = "linux")]
            Event::GuardsDown(ref down) => {
                if let (Some((spawner, guards)), Some(namespace)) = (&self.mender, fds.pop()) {
                    let down: Vec<_> = down.iter().filter_map(|&index| guards.get(index)).collect();
                    super::linux::mend::request(&down, &namespace, spawner)?;
                    let _ = self.send(&Request::Mended, &[]);
                }
            }
            _ => {}
        }
        Ok((event, fds.pop()))
    }

    fn explain_silence(&self) -> Failure {
        let mut said = Vec::new();
        if let Some((step, pipe)) = &self.diagnostics
            && pipe.take(4096).read_to_end(&mut said).is_ok_and(|read| read > 0)
        {
            let said = String::from_utf8_lossy(&said);
            return Failure::new(*step, "set the sandbox up", said.trim().replace('\n', "; "));
        }
        Failure::silence()
    }

    /// Another handle on the channel, for a thread that only sends.
    pub fn sender(&self) -> io::Result<Channel> {
        self.channel.try_clone()
    }

    /// Tells init to end everything. [`receive`](Self::receive) fails once it has.
    pub fn hang_up(&self) {
        self.channel.hang_up();
    }

    /// Leaves the teardown of a sandbox whose processes are dead to go on in the background. The
    /// caller must be about to exit, so that the system reaps init.
    pub fn abandon(mut self) {
        self.child = None;
    }
}

impl From<Channel> for Link {
    /// One command of an instance, over a channel from [`Link::attach`].
    fn from(channel: Channel) -> Self {
        Self { channel, child: None, diagnostics: None, mender: None }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.channel.hang_up();
        if let Some(child) = self.child {
            process::wait(Some(child), 0);
        }
    }
}

/// Makes sockets in a sandbox's network namespace.
#[derive(Debug)]
pub struct SocketMaker(Mutex<Channel>);

impl SocketMaker {
    /// The arguments are those of `socket(2)`.
    pub fn socket(&self, family: i32, kind: i32, protocol: i32) -> io::Result<OwnedFd> {
        let channel = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        channel.send(&(family, kind, protocol), &[])?;
        let (errno, mut fds) = channel.receive::<i32>()?.ok_or(io::ErrorKind::BrokenPipe)?;
        fds.pop().ok_or_else(|| io::Error::from_raw_os_error(errno))
    }
}
