//! What stands in for telemetry in a build without the `otlp` feature.

use std::ffi::OsString;

pub(crate) fn traced(_: &[OsString], work: impl FnOnce() -> i32) -> i32 {
    work()
}

pub(crate) fn use_visor_names() {}

pub(crate) fn variables() -> Vec<(&'static str, String)> {
    Vec::new()
}
