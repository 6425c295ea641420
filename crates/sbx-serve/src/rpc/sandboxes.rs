//! The open sandboxes, and the methods that open and close one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::client::{Client, SandboxId};
use super::fault::Fault;
use super::options::Options;
use super::session::{SandboxInfo, Session};
use crate::lock::lock;

/// The parameters of a method.
pub(super) trait Method {
    type Output;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<Self::Output, Fault>;
}

pub(super) struct Sandboxes {
    pub(super) client: Arc<Client>,
    /// `None` once the server is ending. A sandbox stays here until it has gone.
    open: Mutex<Option<HashMap<SandboxId, Arc<Session>>>>,
}

impl Sandboxes {
    pub(super) fn new(client: Client) -> Self {
        Self { client: client.into(), open: Some(HashMap::new()).into() }
    }

    pub(super) fn get(&self, id: SandboxId) -> Result<Arc<Session>, Fault> {
        lock(&self.open).as_ref().and_then(|open| open.get(&id).cloned()).ok_or_else(Fault::closed)
    }

    fn close(&self, id: SandboxId) {
        if let Ok(session) = self.get(id) {
            session.close();
            lock(&self.open).as_mut().map(|open| open.remove(&id));
        }
    }

    pub(super) fn close_all(&self) {
        let all = lock(&self.open).take().unwrap_or_default();
        // One that is still fetching its image would keep the others waiting, and ends with this
        // process in any case.
        all.values().filter(|session| session.has_started()).for_each(|session| session.close());
    }
}

/// Starts a sandbox that stays up between commands, or attaches to a named instance.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Open {
    /// A number of the client's choice, by which later calls and notices name it.
    sandbox: SandboxId,
    options: Options,
}

impl Method for Open {
    type Output = SandboxInfo;

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<SandboxInfo, Fault> {
        let Self { sandbox: id, options } = self;
        let session = Arc::new(Session::new(id, &sandboxes.client, options.source()?)?);
        match lock(&sandboxes.open).as_mut().ok_or_else(Fault::closed)? {
            open if open.contains_key(&id) => {
                let message = format_args!("the sandbox {id} is open already");
                return Err(Fault::invalid(message, "choose another number"));
            }
            open => open.insert(id, session.clone()),
        };
        session.start().inspect_err(|_| sandboxes.close(id))
    }
}

/// Ends a sandbox and everything in it, and answers when that has gone. To repeat it is no error.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Close {
    sandbox: SandboxId,
}

impl Method for Close {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, _: &Arc<Call>) -> Result<(), Fault> {
        sandboxes.close(self.sandbox);
        Ok(())
    }
}
