//! The image that a container starts from.

use std::ffi::OsStr;

use sbx_policy::{ContainerSource, Error, Plan};

use super::client::{Client, output};
use super::digest::digest;
use super::run_dir::RunDir;

/// The name that keeps a sandbox's built image, and so its layers, from being pruned.
pub(super) fn tag(plan: &Plan) -> String {
    let key = digest(&[plan.project().as_os_str(), OsStr::new(plan.policy().name())]);
    format!("sbx-build-{}", &key[..12])
}

/// The policy's image, built first if it has a Dockerfile. The engine's own cache decides what is
/// out of date.
pub(super) fn obtain(client: &Client, plan: &Plan, dir: &RunDir) -> Result<String, Error> {
    let (file, mode) = match plan.policy().container_source() {
        Some(ContainerSource::Dockerfile(file)) => (plan.project().join(file), "dockerfile"),
        Some(ContainerSource::Inline(text)) => (dir.write("Dockerfile", text)?, "inline"),
        _ => return Ok(plan.policy().image().unwrap_or_default().to_owned()),
    };
    let _span = tracing::info_span!("sbx.build", sandbox = plan.policy().name(), build_mode = mode)
        .entered();
    let mut build = client.command(&["build", "--quiet", "--force-rm", "--tag", &tag(plan)]);
    let printed = output(build.arg("--file").arg(&file).arg(plan.project())).map_err(|said| {
        client.failure(
            "build the image",
            &said,
            "correct the Dockerfile; its context is the project",
        )
    })?;
    // By id, because another run may move the tag.
    Ok(printed.lines().last().map_or_else(|| tag(plan), str::to_owned))
}
