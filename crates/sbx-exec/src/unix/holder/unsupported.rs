//! Only Linux holds changes to protected paths.

use std::time::Duration;

use sbx_launch::unix::Link;
use sbx_policy::{Enforcement, Error, ErrorKind, Features, Plan};

use crate::HeldChange;
use crate::context::Context;
use crate::engines::CommandId;
use crate::host::Git;

pub(in crate::unix) enum Holder {}

impl Holder {
    pub(in crate::unix) const REFRESH: Duration = Duration::from_secs(1);

    pub(in crate::unix) fn new(
        context: &Context,
        plan: &Plan,
        _: Git,
        _: bool,
    ) -> Result<Option<Self>, Error> {
        if context.policy.protected_store().is_none() || plan.held().is_empty() {
            return Ok(None);
        }
        let message = "changes to protected paths can only be held on Linux";
        Err(Error::new(ErrorKind::Unenforceable, message, "leave out hold_protected"))
    }

    pub(in crate::unix) fn can_overlap(_: &Plan) -> bool {
        true
    }

    pub(in crate::unix) fn ready(&self, _: &mut Features) -> Result<bool, Error> {
        match *self {}
    }

    pub(in crate::unix) fn begin(&self, _: u64, _: &Link) -> Result<(), Error> {
        match *self {}
    }

    pub(in crate::unix) fn variables(
        &self,
        _: CommandId,
    ) -> &'static [(&'static str, &'static str)] {
        match *self {}
    }

    pub(in crate::unix) fn refresh(&self, _: CommandId) {
        match *self {}
    }

    pub(in crate::unix) fn end(&self, _: CommandId, _: bool) -> Vec<HeldChange> {
        match *self {}
    }

    pub(in crate::unix) fn lower(&self, _: CommandId, _: &mut Enforcement) {
        match *self {}
    }

    pub(in crate::unix) fn end_all(&self) {
        match *self {}
    }

    pub(in crate::unix) fn take_notices(&self) -> Vec<String> {
        match *self {}
    }
}
