//! Whether an image can be overlaid here. A success is remembered for this kernel and disk.

use std::fs;
use std::os::unix::fs::MetadataExt;

use sbx_exec::{Error, ErrorKind, Policy, Sandbox};
use sbx_policy::EngineChoice;
use sbx_rootfs::Image;

use crate::context::Context;
use crate::scratch::Scratch;

/// Where the layer's writes go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Upper {
    Memory,
    Disk,
}

/// A failure for any other reason counts as yes, so that the run itself reports it.
pub(crate) fn are_usable(
    context: &Context,
    image: &Image,
    engines: &[EngineChoice],
    upper: Upper,
) -> bool {
    let kernel = nix::sys::utsname::uname().map(|names| names.release().to_owned());
    let disk = image.root().metadata().map_or(0, |found| found.dev());
    let mark = |upper| {
        let place = if upper == Upper::Disk { "disk" } else { "memory" };
        let kernel = kernel.as_deref().unwrap_or_default().display();
        context.dirs.data.join(format!("overlays/{place}-{disk}-{kernel}"))
    };
    if mark(Upper::Disk).exists() || mark(upper).exists() {
        return true;
    }
    match attempt(context, image, engines, upper) {
        Ok(true) => _ = fs::create_dir_all(mark(upper)),
        Ok(false) => return false,
        Err(_) => {}
    }
    true
}

fn attempt(
    context: &Context,
    image: &Image,
    engines: &[EngineChoice],
    upper: Upper,
) -> Result<bool, Error> {
    let scratch = Scratch::new(context)?;
    let project = tempfile::tempdir()
        .map_err(|cause| Error::new(ErrorKind::Setup, cause.to_string(), "check TMPDIR"))?;
    let mut builder = Policy::builder(project.path());
    if upper == Upper::Disk {
        builder = builder.workspace(project.path(), scratch.path());
    }
    let policy = builder.root(image.root()).engines(engines.iter().copied()).build()?;
    let sandbox = Sandbox::new(policy)?;
    match sandbox.command("/bin/sh").args(["-c", ":"]).output() {
        // Once a plan is accepted, only the mount of its layer can prove unenforceable.
        Err(error) if error.kind() == ErrorKind::Unenforceable => {
            sandbox.plan(sandbox.working_engine())?.accept().map(|_| false)
        }
        // The image has no shell, but it was mounted.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        outcome => outcome.map(|_| true),
    }
}
