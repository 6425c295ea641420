//! Stands in for container images in a build without them.

use std::path::Path;

use crate::error::{Error, ErrorKind, Result};
use crate::stage::{Build, Origin};

impl crate::recipe::Recipe {
    /// The registry that it is pulled from, which in this build is none.
    pub fn registry(&self) -> Option<String> {
        None
    }
}

pub(crate) fn pull(build: &mut Build<'_>, _: &str) -> Result<Origin> {
    import(build, Path::new(""))
}

pub(crate) fn import(build: &mut Build<'_>, _: &Path) -> Result<Origin> {
    let message = format!("{:?} is an OCI image, which this build cannot read", build.name);
    Err(Error::new(ErrorKind::Invalid, message, "build with the feature oci"))
}
