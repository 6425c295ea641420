//! In a build without TLS, no run's requests can be read.

#![cfg_attr(windows, expect(dead_code))]

use std::ffi::OsString;

use sbx_policy::{Error, ErrorKind, Policy};

use crate::host::Caller;
use crate::rotation::Rotations;

pub(crate) enum Https {}

impl Https {
    pub(crate) fn new(_: &Policy, _: &Caller, _: &Rotations, _: bool) -> Result<Self, Error> {
        let message =
            "this build cannot read HTTPS requests, as --secret-host and --allow-request need";
        Err(Error::new(ErrorKind::Unenforceable, message, "enable the feature `tls`"))
    }

    pub(crate) fn files(&self) -> [Vec<u8>; 3] {
        match *self {}
    }

    #[cfg(unix)]
    pub(crate) fn inspect(&self, _: sbx_proxy::Builder) -> sbx_proxy::Builder {
        match *self {}
    }

    pub(crate) fn conceal(&self, _: &mut [(OsString, OsString)]) {
        match *self {}
    }
}
