//! Asking the default distribution what it is.

use sbx_policy::{Error, ErrorKind};

const SCRIPT: &str = "PATH=$HOME/.local/bin:$HOME/.cargo/bin:$PATH; \
    printf '%s\\n' \"kernel=$(uname -r)\" \"name=$WSL_DISTRO_NAME\" \"drive=$(wslpath -u C:/)\" \
    \"path=$PATH\" \"sbx=$(command -v sbx)\"";

/// A WSL 2 distribution that has sbx.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Distribution {
    pub(crate) name: String,
    /// The folder that holds a mount for each drive, ending in `/`.
    pub(crate) drives: String,
    /// Its `PATH`, without the folders that WSL adds from Windows.
    pub(crate) search_path: String,
    pub(crate) sbx: String,
}

fn unavailable(message: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(ErrorKind::EngineUnavailable, message, hint)
}

impl Distribution {
    /// The arguments of `wsl.exe` whose output [`from_probe`](Self::from_probe) reads.
    pub const PROBE: &[&str] = &["--cd", "/", "--exec", "/bin/sh", "-c", SCRIPT];

    /// Reads the output of the probe, or says why the engine cannot be used.
    pub fn from_probe(stdout: &str, stderr: &str) -> Result<Self, Error> {
        let field = |name| stdout.lines().find_map(|line| line.strip_prefix(name));
        let (Some(kernel), Some(name)) = (field("kernel="), field("name=")) else {
            let said = format!("{stdout} {stderr}");
            let said = said.split_whitespace().take(60).collect::<Vec<_>>().join(" ");
            return Err(unavailable(
                format!(
                    "WSL did not start ({})",
                    if said.is_empty() { "no answer" } else { &said }
                ),
                "install WSL and a distribution with `wsl --install`",
            ));
        };
        if kernel.ends_with("-Microsoft") {
            return Err(unavailable(
                format!("{name} runs on WSL 1, which has no namespaces"),
                format!("convert it with `wsl --set-version {name} 2`"),
            ));
        }
        let drives =
            field("drive=").and_then(|drive| drive.trim_end_matches('/').strip_suffix('c'));
        let drives = drives.filter(|drives| drives.ends_with('/')).ok_or_else(|| {
            unavailable(
                format!("{name} does not mount the Windows drives"),
                "set `enabled = true` under [automount] in its /etc/wsl.conf",
            )
        })?;
        let mut found = Self {
            name: name.into(),
            drives: drives.into(),
            search_path: String::new(),
            sbx: field("sbx=").unwrap_or_default().into(),
        };
        let is_own = |path: &&str| path.starts_with('/') && !found.is_on_drive(path);
        if !is_own(&&*found.sbx) {
            return Err(unavailable(
                format!("the Linux sbx is not installed in {name}"),
                "open it with `wsl`, and put the Linux build of sbx in ~/.local/bin or /usr/local/bin",
            ));
        }
        let folders: Vec<_> =
            field("path=").unwrap_or_default().split(':').filter(is_own).collect();
        found.search_path = folders.join(":");
        Ok(found)
    }

    /// Whether the Linux path `path` is on a Windows drive.
    fn is_on_drive(&self, path: &str) -> bool {
        let folder = path.strip_prefix(&self.drives).and_then(|rest| rest.split('/').next());
        folder.is_some_and(|folder| folder.len() == 1)
    }
}
