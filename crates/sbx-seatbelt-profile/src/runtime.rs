//! What is only known once a run is about to start.

use std::path::{Component, Path, PathBuf};

use sbx_policy::egress::Port;
use sbx_policy::{Error, ErrorKind};

/// What is only known once a run is about to start.
///
/// Seatbelt matches real paths, so no path here may pass through a link, other than macOS's own
/// `/tmp`, `/var` and `/etc`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Runtime {
    private_dirs: Vec<PathBuf>,
    developer_dir: Option<PathBuf>,
    terminal: Option<PathBuf>,
    pub(crate) proxy_port: Option<Port>,
}

impl Runtime {
    /// A run with this private home and temporary folder.
    ///
    /// Some of Apple's tools ignore `TMPDIR`. Give them a [`private_dir`](Self::private_dir) directly
    /// in the user's Darwin temporary folder, and its name in `DIRHELPER_USER_DIR_SUFFIX`.
    pub fn new(home: impl Into<PathBuf>, temp: impl Into<PathBuf>) -> Self {
        let private_dirs = vec![home.into(), temp.into()];
        Self { private_dirs, developer_dir: None, terminal: None, proxy_port: None }
    }

    /// Adds a folder made for this run, such as one in the user's Darwin cache folder.
    pub fn private_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.private_dirs.push(path.into());
        self
    }

    /// Lets the command read and run the developer tools in this folder, such as
    /// `/Applications/Xcode-beta.app`. Their two usual places need no such grant.
    pub fn developer_dir(mut self, path: impl Into<PathBuf>) -> Self {
        self.developer_dir = Some(path.into());
        self
    }

    /// Lets the command open its terminal by name, such as `/dev/ttys003`.
    pub fn terminal(mut self, device: impl Into<PathBuf>) -> Self {
        self.terminal = Some(device.into());
        self
    }

    /// Sets the loopback port of the proxy, which a policy that allows hosts needs.
    pub fn proxy_port(mut self, port: Port) -> Self {
        self.proxy_port = Some(port);
        self
    }

    pub(crate) fn real_private_dirs(&self) -> Result<Vec<PathBuf>, Error> {
        self.private_dirs.iter().map(|path| real("the private folder", path)).collect()
    }

    pub(crate) fn real_developer_dir(&self) -> Result<Option<PathBuf>, Error> {
        self.developer_dir.as_ref().map(|path| real("the developer folder", path)).transpose()
    }

    pub(crate) fn real_terminal(&self) -> Result<Option<PathBuf>, Error> {
        self.terminal.as_ref().map(|path| real("the terminal", path)).transpose()
    }
}

fn real(what: &str, path: &Path) -> Result<PathBuf, Error> {
    if !path.has_root() || path.components().any(|part| part == Component::ParentDir) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{what} {path:?} is not a real absolute path"),
            "give it from the root, without `..`",
        ));
    }
    let is_linked = ["/tmp", "/var", "/etc"].iter().any(|link| path.starts_with(link));
    let mut real = PathBuf::from(if is_linked { "/private" } else { "/" });
    real.extend(path.components().skip(1));
    Ok(real)
}
