//! The container engine: a scrubbed environment, where the surrounding container is the boundary.

use std::path::Path;

use sbx_launch::setup::Setup;
use sbx_policy::{Error, Features, Plan};

use super::driver::{Driver, Prepared, Run, unavailable};
use super::private_dir::PrivateDir;
use super::rlimits;
use crate::context::Context;
use crate::host::Caller;
use crate::variables::{self, Variables, set};

pub(super) struct Container;

impl Driver for Container {
    fn is_candidate(&self, caller: &Caller) -> bool {
        sbx_detect::host::container(Path::new("/"), &caller.env).is_some()
    }

    fn probe(&mut self, context: &Context, _: &mut Features) -> Result<(), Error> {
        let missing = "no container was detected around this process";
        let is_inside = self.is_candidate(&context.caller);
        if is_inside { Ok(()) } else { Err(unavailable(missing, "use --engine auto")) }
    }

    fn set_variables(&self, variables: &mut Variables, plan: &Plan, caller: &Caller) {
        if !plan.policy().is_workspace() {
            variables::move_home_to_project(variables, plan, caller);
        }
    }

    fn prepare(&self, &Run { plan, caller, .. }: &Run<'_>) -> Result<Prepared, Error> {
        let private = PrivateDir::fresh(plan, caller);
        let mut variables = variables::for_plan(plan, caller, |variables| {
            self.set_variables(variables, plan, caller);
            private.redirect_python(variables, plan);
            set(variables, "TMPDIR", private.temp());
            set(variables, "GIT_CONFIG_SYSTEM", private.home().join(".gitconfig"));
            set(variables, "XDG_CONFIG_HOME", private.home().join(".config"));
        });
        variables::extend_python_path(&mut variables, plan, &private.home());
        let private_dir = Some(private.contents(plan));
        let setup = Setup { private_dir, rlimits: rlimits::of(plan), ..Setup::default() };
        Ok(Prepared::direct(setup, variables))
    }

    fn is_fallback(&self) -> bool {
        true
    }
}
