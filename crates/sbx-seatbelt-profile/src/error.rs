//! What Seatbelt cannot do.

use std::fmt;

use sbx_policy::{Error, ErrorKind};

/// The error for a part of a plan that Seatbelt cannot express.
pub(crate) fn unsupported(what: impl fmt::Display) -> Error {
    Error::new(
        ErrorKind::Unenforceable,
        format!("the seatbelt engine cannot provide {what}"),
        "leave that out, or choose another engine",
    )
}
