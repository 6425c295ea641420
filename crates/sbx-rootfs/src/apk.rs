//! The apk command that installs a recipe's packages.

use std::fmt;
use std::path::Path;

use crate::error::{Error, ErrorKind, Result};
use crate::recipe::Recipe;
use crate::resolve::has_file;

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// One command line serves apk 2 and apk 3, for root and for others. A sandbox can give files no
/// other owner; `--no-chown` makes version 2 skip that and puts version 3 in user mode.
const ADD: [&str; 4] = ["add", "--no-cache", "--no-progress", NO_CHOWN];
const NO_CHOWN: &str = "--no-chown";

/// A command to run inside a staged root.
///
/// Run it in a sandbox with [`root`](Self::root) writable at `/`, the caller's own uid, the host's
/// network and name resolution, and nested user namespaces allowed (apk 3 runs package scripts in
/// one). Return only when every process in that sandbox has ended.
pub struct Install<'a> {
    root: &'a Path,
    argv: Vec<String>,
    env: Vec<(String, String)>,
}

impl<'a> Install<'a> {
    /// The command for `recipe`, or `None` if it installs nothing.
    pub(crate) fn plan(root: &'a Path, recipe: &Recipe) -> Result<Option<Self>> {
        let packages = recipe.packages();
        if packages.is_empty() {
            return Ok(None);
        }
        let places = ["/sbin/apk", "/usr/sbin/apk", "/usr/bin/apk", "/bin/apk"];
        let apk = places.into_iter().find(|apk| has_file(root, apk)).ok_or_else(|| {
            Error::new(
                ErrorKind::Install,
                "this root has no apk to install packages with",
                "build it at tier 0 without packages, and install them in a workspace",
            )
        })?;
        let argv = [apk].into_iter().chain(ADD).map(String::from).chain(packages).collect();

        let mut env = vec![("PATH".to_owned(), PATH.to_owned())];
        for (name, value) in [
            ("http_proxy", recipe.proxies.for_scheme("http_proxy")),
            ("https_proxy", recipe.proxies.for_scheme("https_proxy")),
            ("no_proxy", recipe.proxies.get("no_proxy")),
        ] {
            if let Some(value) = value {
                env.push((name.to_uppercase(), value.to_owned()));
                env.push((name.to_owned(), value.to_owned()));
            }
        }
        Ok(Some(Self { root, argv, env }))
    }

    /// The staged root on the host.
    pub fn root(&self) -> &Path {
        self.root
    }

    /// The program, by its path inside the root, and its arguments.
    pub fn argv(&self) -> &[String] {
        &self.argv
    }

    /// The same for a sandbox in which the caller is uid 0 and `chown` reports success. apk 3 then
    /// stays out of user mode, whose user namespace a uid 0 without capabilities cannot map.
    pub fn argv_as_root(&self) -> Vec<&str> {
        self.argv.iter().map(String::as_str).filter(|word| *word != NO_CHOWN).collect()
    }

    /// The whole environment: `PATH` and the proxy settings, which may hold passwords.
    pub fn env(&self) -> &[(String, String)] {
        &self.env
    }
}

impl fmt::Debug for Install<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Install");
        fields.field("root", &self.root).field("argv", &self.argv).finish_non_exhaustive()
    }
}
