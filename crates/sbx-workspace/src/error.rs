//! Turns lower-level failures into errors with a cause and a remedy.

use std::io;
use std::path::Path;

use sbx_policy::{Error, ErrorKind};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Names the action and the path of a failed file operation.
pub(crate) trait Context<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn cannot(self, action: &str, path: &Path) -> Result<T> {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, StorageFull};
        self.map_err(|error| {
            let hint = match error.kind() {
                StorageFull | QuotaExceeded => "free some space on that disk and try again",
                PermissionDenied => "check the owner and mode of that path",
                _ => "check that path and try again",
            };
            let cause = error.to_string().to_lowercase();
            Error::new(ErrorKind::Setup, format!("cannot {action} {path:?}: {cause}"), hint)
        })
    }
}

pub(crate) fn from_rootfs(error: sbx_rootfs::Error) -> Error {
    Error::new(ErrorKind::Setup, error.message(), error.hint())
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
