//! The run's private folder on the host, through which a container gets its commands and tells
//! how they started.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sbx_launch::setup::{Content, PrivateDir};
use sbx_policy::{Error, ErrorKind, MountKind, Plan};

/// Where `files` appears inside, read-only. The scripts name it too.
pub(super) const FILES: &str = "/run/sbx";
/// Where `state` appears inside. What is in it is the command's word.
pub(super) const STATE: &str = "/run/sbx-state";

/// Init creates it, and removes it even if sbx is killed.
pub(super) struct RunDir(pub(super) PathBuf);

/// How far a command got.
pub(super) enum Start {
    Never,
    Missing,
    Denied,
    NoFolder,
    NoHome,
    Ran,
}

impl RunDir {
    /// Chooses a new name in the first temporary folder that the container does not share, since
    /// init trusts what is in it.
    pub(super) fn choose(plan: &Plan, tmpdir: Option<&Path>) -> Result<(String, Self), Error> {
        let name = format!("sbx-{:016x}", RandomState::new().hash_one(std::process::id()));
        let bases = tmpdir.into_iter().chain(["/tmp", "/var/tmp"].map(Path::new));
        let mut bases = bases.filter_map(|base| base.canonicalize().ok());
        let base = bases.find(|base| plan.rule_for(base).is_none()).ok_or_else(|| {
            let message = "every temporary folder is shared with the container";
            Error::new(ErrorKind::Invalid, message, "point TMPDIR at one that is not")
        })?;
        let dir = Self(base.join(&name));
        Ok((name, dir))
    }

    pub(super) fn spec(&self) -> PrivateDir {
        let file = |text: &str| Content::File(text.into());
        let contents = [
            ("files", Content::Dir),
            ("files/start", file(include_str!("scripts/start.sh"))),
            ("files/signal", file(include_str!("scripts/signal.sh"))),
            ("state", Content::Dir),
            ("hidden", Content::Dir),
        ];
        let contents = contents.map(|(name, content)| (name.into(), content)).into();
        PrivateDir { path: self.0.clone().into(), is_reused: false, contents }
    }

    pub(super) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf, Error> {
        let path = self.0.join(name);
        fs::write(&path, contents).map_err(|cause| os_error("write to the run's folder", cause))?;
        Ok(path)
    }

    /// Makes an unreadable stand-in for each hidden path, with room for the mounts inside it.
    pub(super) fn make_stand_ins(&self, plan: &Plan) -> io::Result<()> {
        let mounts = plan.mounts();
        for (index, mount) in mounts.iter().enumerate() {
            let MountKind::Hidden { is_dir, .. } = mount.kind else { continue };
            let stand_in = self.0.join("hidden").join(index.to_string());
            make(&stand_in, is_dir)?;
            let mut mode = 0;
            for inner in &mounts[index + 1..] {
                let Ok(rest) = inner.guest.strip_prefix(&mount.guest) else { break };
                let source = inner.kind.host_access().map(|(source, _)| source);
                make(&stand_in.join(rest), source.is_none_or(Path::is_dir))?;
                mode = 0o111;
            }
            fs::set_permissions(&stand_in, Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Writes the file that `start` turns into the command, and gives the command's state, which
    /// stays readable after the folder has gone.
    pub(super) fn write_command(&self, id: &str, script: &[u8]) -> Result<File, Error> {
        self.write(&format!("files/{id}"), script)?;
        // A container can write to this folder, so nothing that is already there is opened.
        File::create_new(self.0.join("state").join(id))
            .map_err(|cause| os_error("write to the run's folder", cause))
    }
}

pub(super) fn os_error(action: &str, cause: io::Error) -> Error {
    let hint = "check this host's limits on open files, processes, memory and disk";
    Error::new(ErrorKind::Setup, format!("cannot {action}: {cause}"), hint)
}

fn make(path: &Path, is_dir: bool) -> io::Result<()> {
    if is_dir {
        return fs::create_dir_all(path);
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, "")
}

impl Start {
    pub(super) fn read(state: &File) -> Self {
        let mut said = Vec::new();
        let _ = state.take(64).read_to_end(&mut said);
        match said.split(|&byte| byte == b'\n').nth(1) {
            None => Self::Never,
            Some(b"missing") => Self::Missing,
            Some(b"denied") => Self::Denied,
            Some(b"folder") => Self::NoFolder,
            Some(b"home") => Self::NoHome,
            Some(_) => Self::Ran,
        }
    }
}
