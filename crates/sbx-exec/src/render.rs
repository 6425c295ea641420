//! A plan in its engine's own terms, for people to audit.

use sbx_argv::bwrap;
use sbx_policy::{Engine, Error, Plan};
use sbx_seatbelt_profile::{Profile, Runtime};

use crate::Sandbox;

pub(crate) fn render(sandbox: &Sandbox, plan: &Plan) -> Result<Option<String>, Error> {
    match plan.engine() {
        Engine::Bwrap => {
            let installed = sandbox
                .caller
                .env
                .find_program("bwrap")
                .filter(|path| !path.starts_with(plan.project()));
            let working = installed.and_then(|path| sbx_detect::Bwrap::inspect(&path).ok());
            let bind_fd = working.is_none_or(|bwrap| bwrap.bind_fd);
            Ok(Some(bwrap::render(plan, &bwrap_options(bind_fd))?.to_string()))
        }
        Engine::Seatbelt => {
            let mut runtime = Runtime::new("/private/tmp/sbx-RUN/home", "/private/tmp/sbx-RUN/tmp");
            if !plan.policy().egress().is_empty() {
                // The real port is chosen at each run.
                runtime = runtime.proxy_port("49152".parse()?);
            }
            Ok(Some(Profile::new(plan, &runtime)?.to_string()))
        }
        #[cfg(unix)]
        Engine::Docker | Engine::Podman => crate::platform::oci::render(plan, sandbox).map(Some),
        #[cfg(not(unix))]
        Engine::Docker | Engine::Podman => {
            Ok(Some(sbx_docker::RunOptions::new(plan, &Default::default())?.to_string()))
        }
        _ => Ok(None),
    }
}

/// The options with which sbx itself runs bubblewrap.
pub(crate) fn bwrap_options(bind_fd: bool) -> bwrap::Options {
    let mut options = bwrap::Options::default();
    options.bind_fd = bind_fd;
    options.for_init = true;
    options
}
