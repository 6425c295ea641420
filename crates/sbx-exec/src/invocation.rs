//! What a command asks for, apart from its sandbox and streams.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use sbx_policy::{Error, ErrorKind};

#[derive(Clone, Default)]
pub(crate) struct Invocation {
    /// The first of these that exists inside is run.
    pub(crate) programs: Vec<OsString>,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) timeout: Option<Duration>,
    #[cfg(unix)]
    pub(crate) user: Option<sbx_policy::User>,
    #[cfg(unix)]
    pub(crate) merges_output: bool,
    pub(crate) is_foreground: bool,
    pub(crate) infers_denials: bool,
}

impl Invocation {
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            let hint = "give a positive timeout, or leave it out for the policy's";
            return Err(Error::new(ErrorKind::Invalid, "the timeout is zero", hint));
        }
        let has_nul = |text: &OsString| text.as_encoded_bytes().contains(&0);
        let is_bad_name = |name: &OsString| {
            name.is_empty() || has_nul(name) || name.as_encoded_bytes().contains(&b'=')
        };
        if self.programs.iter().chain(&self.args).any(has_nul)
            || self.env.iter().any(|(name, value)| is_bad_name(name) || has_nul(value))
        {
            let message = "an argument or variable holds a NUL byte, or a variable's name is empty or holds `=`";
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "pass such data on standard input",
            ));
        }
        Ok(())
    }
}
