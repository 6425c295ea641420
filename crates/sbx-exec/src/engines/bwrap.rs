//! The bwrap engine: bubblewrap makes the namespaces and mounts, and init is its command.

use std::ffi::OsString;
use std::path::Path;

use sbx_argv::{Arg, Argv, bwrap};
use sbx_launch::setup::{self, BwrapArg, Guard, GuardKind, Isolation, Start};
use sbx_policy::{Error, Features, MountKind, Plan};

use super::driver::{Driver, Prepared, Run, cannot_run, unavailable, unknown};
use super::namespaces;
use crate::context::Context;

#[derive(Default)]
pub(super) struct Bwrap {
    installed: Option<sbx_detect::Bwrap>,
}

impl Driver for Bwrap {
    fn probe(&mut self, context: &Context, features: &mut Features) -> Result<(), Error> {
        namespaces::probe(&context.policy, features);
        let path = context
            .trusted_program("bwrap")
            .ok_or_else(|| unavailable("bwrap is not on PATH", "install the bubblewrap package"))?;
        let installed = sbx_detect::Bwrap::inspect(&path).map_err(|cause| {
            let hint = "repair it, or put the real bwrap first on PATH";
            unavailable(format!("{path:?} does not work: {cause}"), hint)
        })?;
        (features.overlays, features.sized_tmpfs) = (installed.overlays, installed.sized_tmpfs);
        features.capabilities = !sbx_detect::Bwrap::is_setuid(&path);
        self.installed = Some(installed);
        Ok(())
    }

    /// The plan is bubblewrap's command line.
    fn early_start(&self, _: &Context) -> Option<Start> {
        None
    }

    fn prepare(
        &self,
        &Run { plan, caller, is_contested, writes, .. }: &Run<'_>,
    ) -> Result<Prepared, Error> {
        let installed = self.installed.as_ref().ok_or_else(|| cannot_run(plan))?;
        let argv = self.argv(plan, is_contested, writes)?;
        let args = argv.args().map(|arg| match arg {
            Arg::Text(text) => Ok(BwrapArg::Text(text.clone())),
            Arg::Data(bytes) => Ok(BwrapArg::Data(bytes.clone())),
            Arg::Opened(path) => Ok(BwrapArg::Opened(path.into())),
            _ => Err(unknown("argument")),
        });
        let isolation = Isolation::Bwrap(setup::Bwrap {
            program: installed.path.clone().into(),
            args: args.collect::<Result<_, _>>()?,
            has_host_libraries: plan.root().is_none(),
        });
        let mut setup = namespaces::setup(plan, isolation);
        // bubblewrap cannot bind a device read-only, and uid 0 could chmod the host's node.
        if caller.user.uid == 0 {
            let seal = |guest| Guard { guest, kind: GuardKind::SealedDevice };
            setup.guards.extend(devices(plan).map(seal));
        }
        Ok(Prepared::direct(setup, self.variables(plan, caller)))
    }

    fn render(&self, plan: &Plan, _: &Context) -> Result<Option<String>, Error> {
        Ok(Some(self.argv(plan, false, None)?.to_string()))
    }
}

impl Bwrap {
    /// Init places a guard far sooner after looking at it, so a contested file is left to init.
    fn argv(&self, plan: &Plan, is_contested: bool, writes: Option<&Path>) -> Result<Argv, Error> {
        let mut options = bwrap::Options::default();
        options.bind_fd = self.installed.as_ref().is_none_or(|installed| installed.bind_fd);
        options.for_init = true;
        options.defer_guards = is_contested;
        options.writes = writes.map(Path::to_owned);
        bwrap::render(plan, &options)
    }
}

fn devices(plan: &Plan) -> impl Iterator<Item = OsString> {
    let granted =
        plan.mounts().iter().filter(|mount| matches!(mount.kind, MountKind::Device { .. }));
    Plan::DEVICES.iter().map(OsString::from).chain(granted.map(|mount| mount.guest.clone().into()))
}
