//! The sbx model.

mod error;

pub use error::{Error, ErrorKind};
