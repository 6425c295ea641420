//! An instance, as its own process or another one reaches it.

mod owner;
mod remote;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use owner::Owner;
use owner::Ticket;
use remote::Client;
#[cfg(fuzzing)]
pub(crate) use remote::fuzz;
pub(crate) use remote::serve;
use sbx_launch::job::Job;
use sbx_launch::unix::Link;
use sbx_policy::Error;
use sbx_policy::egress::AllowRule;

use super::failures;
use super::live::{Ended, SandboxInfo};
use crate::Outcome;
use crate::context::Notify;

#[derive(Clone)]
pub(crate) enum Handle {
    Own(Arc<Owner>),
    Remote(PathBuf, Notify),
}

impl Handle {
    pub(crate) fn stop(&self) -> Result<(), Error> {
        match self {
            Self::Own(owner) => owner.stop(),
            Self::Remote(socket, _) => Client::connect(socket)?.stop()?,
        }
        Ok(())
    }

    pub(crate) fn warnings(&self) -> Result<Vec<String>, Error> {
        match self {
            Self::Own(owner) => Ok(owner.warnings()),
            Self::Remote(socket, _) => Client::connect(socket)?.warnings(),
        }
    }

    pub(crate) fn change_hosts(
        &self,
        allowed: &[AllowRule],
        withdrawn: &[AllowRule],
    ) -> Result<Vec<AllowRule>, Error> {
        match self {
            Self::Own(owner) => owner.change_hosts(allowed, withdrawn),
            Self::Remote(socket, _) => Client::connect(socket)?.change_hosts(allowed, withdrawn),
        }
    }

    /// Makes room for one command, and waits until its keeper is ready.
    pub(super) fn attach(&self) -> Result<Attachment, Error> {
        let attachment = match self {
            Self::Own(owner) => {
                let (ticket, link) = owner.open()?;
                let info = SandboxInfo::of(owner.plan());
                Attachment { link, info, route: Route::Own(owner.clone(), ticket) }
            }
            Self::Remote(socket, notify) => {
                let client = Client::connect(socket)?;
                let (info, link) = client.open()?;
                Attachment { link, info, route: Route::Remote(client, notify.clone()) }
            }
        };
        attachment.link.await_ready().map_err(|failure| failures::of_command(&failure))?;
        Ok(attachment)
    }
}

/// One command's connection to an instance.
pub(super) struct Attachment {
    pub(super) link: Link,
    pub(super) info: SandboxInfo,
    route: Route,
}

enum Route {
    Own(Arc<Owner>, Ticket),
    Remote(Client, Notify),
}

impl Attachment {
    pub(super) fn complete(&self, job: Job, terminal: Option<&Path>) -> Result<Job, Error> {
        match &self.route {
            Route::Own(owner, ticket) => owner.complete(*ticket, job, terminal),
            Route::Remote(client, _) => client.complete(job, terminal),
        }
    }

    pub(super) fn conclude(&self, ended: Ended) -> Result<Outcome, Error> {
        match &self.route {
            Route::Own(owner, ticket) => owner.conclude(*ticket, &ended),
            Route::Remote(client, notify) => {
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
