//! Making clients trust the run's own certificate authority, with no set-up.

use std::path::{Path, PathBuf};

use sbx_policy::{Engine, Error, ErrorKind, Host, MountKind, Plan, Policy};

use crate::context::Context;
use crate::https::Https;

const FOLDER: &str = ".sbx/certificates";
/// All that are trusted, those that Node lacks, and all again for Java.
pub(crate) const FILES: [&str; 3] = ["all.pem", "node.pem", "java.jks"];

pub(crate) fn are_needed(policy: &Policy) -> bool {
    !policy.egress().requests().is_empty() || !policy.egress().secret_hosts().is_empty()
}

fn folder(engine: Engine, home: &Path) -> PathBuf {
    // Without mounts, a generated file can only be in the home.
    if engine.capabilities().own_mounts { Path::new(Plan::IMAGE_FILES) } else { home }.join(FOLDER)
}

/// Adds the files, which are empty in a plan that is only looked at.
pub(crate) fn provide<'fs>(host: Host<'fs>, context: &Context, engine: Engine) -> Host<'fs> {
    if !are_needed(&context.policy) {
        return host;
    }
    let folder = folder(engine, &context.caller.user.home);
    let files =
        FILES.into_iter().zip(context.https.as_deref().map(Https::files).unwrap_or_default());
    files.fold(host, |host, (name, contents)| host.file(folder.join(name), contents))
}

/// Their folder, unless one of the user's rules took its place.
pub(crate) fn placed(plan: &Plan) -> Option<&Path> {
    are_needed(plan.policy()).then_some(())?;
    let first = Path::new(FOLDER).join(FILES[0]);
    let mut files = plan.mounts().iter().filter(|it| matches!(it.kind, MountKind::File { .. }));
    files.find(|mount| mount.guest.ends_with(&first))?.guest.parent()
}

#[cfg_attr(windows, expect(dead_code))]
pub(crate) fn check_placed(plan: &Plan, home: &Path) -> Result<(), Error> {
    if !are_needed(plan.policy()) || placed(plan).is_some() {
        return Ok(());
    }
    let message = format!(
        "a rule covers {:?}, where the run's certificate goes",
        folder(plan.engine(), home)
    );
    Err(Error::new(ErrorKind::Invalid, message, "grant or hide a narrower path"))
}
