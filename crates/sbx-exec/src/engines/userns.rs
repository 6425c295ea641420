//! The userns engine: user and process namespaces, on the host's own files and network.

use sbx_launch::setup::{FileSystem, Isolation, Namespaces, Setup, Start};
use sbx_policy::{Error, Plan};

use super::driver::{Driver, Prepared, Run};
use super::rlimits;
use crate::context::Context;
use crate::host::Caller;
use crate::variables::{self, Variables};

const ISOLATION: Isolation =
    Isolation::Namespaces(Namespaces { uid: 0, gid: 0, own_system: false, own_network: false });

pub(super) struct Userns;

impl Driver for Userns {
    fn early_start(&self, _: &Context) -> Option<Start> {
        Some(ISOLATION.into())
    }

    fn set_variables(&self, variables: &mut Variables, _: &Plan, caller: &Caller) {
        variables::keep_host_folders(variables, caller);
    }

    fn prepare(&self, run: &Run<'_>) -> Result<Prepared, Error> {
        let setup = Setup {
            start: ISOLATION.into(),
            file_system: FileSystem::FreshProc,
            capabilities: Some(Vec::new()),
            rlimits: rlimits::of(run.plan),
            ..Setup::default()
        };
        Ok(Prepared::direct(setup, self.variables(run.plan, run.caller)))
    }
}
