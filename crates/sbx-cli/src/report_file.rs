//! The file of `--report`. It is often in the project, where the command could forge it or swap
//! its folder, so it is written afresh, and only at the real path that it had before the run.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use sbx_exec::{Error, ErrorKind};

pub(crate) struct ReportFile {
    path: PathBuf,
    place: Place,
}

enum Place {
    /// A pipe or device, such as `/dev/fd/3`.
    Stream(File),
    #[cfg(unix)]
    Folder { written: PathBuf, real: PathBuf },
}

fn failed(path: &Path, cause: &io::Error) -> Error {
    Error::new(
        ErrorKind::MissingPath,
        format!("the report {path:?} cannot be written: {cause}"),
        "name a file in a folder that you can write",
    )
}

impl ReportFile {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let place = Place::of(path).map_err(|cause| failed(path, &cause))?;
        Ok(Self { path: path.to_owned(), place })
    }

    pub(crate) fn write(self, document: &[u8]) -> Result<(), Error> {
        let written = match self.place {
            Place::Stream(mut stream) => stream.write_all(document),
            #[cfg(unix)]
            Place::Folder { written, real } => {
                reopen(&written, &real).and_then(|folder| replace(&folder, &self.path, document))
            }
        };
        written.map_err(|cause| failed(&self.path, &cause))
    }
}

impl Place {
    #[cfg(not(unix))]
    fn of(path: &Path) -> io::Result<Self> {
        File::create(path).map(Self::Stream)
    }

    #[cfg(unix)]
    fn of(path: &Path) -> io::Result<Self> {
        use std::os::unix::fs::FileTypeExt;
        let is_descriptor = (path.starts_with("/dev") && !path.starts_with("/dev/shm"))
            || path.starts_with("/proc");
        let found = path.symlink_metadata().map(|found| found.file_type());
        let is_fifo = found.as_ref().is_ok_and(FileTypeExt::is_fifo);
        if is_descriptor {
            return File::options().append(true).open(path).map(Self::Stream);
        }
        if path.file_name().is_none() || found.is_ok_and(|found| found.is_dir()) {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let cwd = std::env::current_dir()?;
        let written = cwd.join(path).parent().map(Path::to_owned).unwrap_or_default();
        let folder = written.canonicalize()?;
        let home = std::env::home_dir().unwrap_or_default();
        let project = sbx_detect::git::enclosing_work_tree(&cwd, &home).unwrap_or(&cwd);
        let is_inside = |dir: &Path| dir.canonicalize().is_ok_and(|real| real.starts_with(project));
        if is_fifo {
            let open = || File::options().append(true).open(path);
            return if is_inside(&folder) { open_if_read(path) } else { open() }.map(Self::Stream);
        }
        let is_planted = |step: &Path| step.is_symlink() && step.parent().is_some_and(is_inside);
        if project.parent().is_some() && !is_inside(&folder) && written.ancestors().any(is_planted)
        {
            return Err(io::Error::other(format!(
                "a link that a sandbox could have made leads to {folder:?}; name that itself"
            )));
        }
        nix::unistd::access(&folder, nix::unistd::AccessFlags::W_OK)?;
        Ok(Self::Folder { written, real: folder })
    }
}

/// Opens a pipe that a command may have planted, to keep the next run waiting for ever.
#[cfg(unix)]
fn open_if_read(pipe: &Path) -> io::Result<File> {
    let (sender, opened) = std::sync::mpsc::channel();
    let pipe = pipe.to_owned();
    let opener =
        std::thread::spawn(move || drop(sender.send(File::options().append(true).open(pipe))));
    let file = opened.recv_timeout(std::time::Duration::from_secs(2));
    let file = file.map_err(|_| io::Error::other("it is a pipe that nothing reads"))?;
    // This process forks later, and must have one thread by then.
    let _ = opener.join();
    file
}

/// The folder that `written` led to before the run, or one that the command made in its place.
#[cfg(unix)]
fn reopen(written: &Path, real: &Path) -> io::Result<File> {
    use nix::fcntl::{OFlag, openat};

    if written.canonicalize()? != real {
        return Err(io::Error::other(
            "the command has redirected its folder, so trust no file there",
        ));
    }
    // Another command of an instance may still be making links.
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | SEARCH_ONLY;
    real.iter().try_fold(File::open("/")?, |folder, name| {
        Ok(openat(&folder, name, flags, nix::sys::stat::Mode::empty())?.into())
    })
}

/// Opens a folder that may be entered but not listed.
#[cfg(target_os = "linux")]
const SEARCH_ONLY: nix::fcntl::OFlag = nix::fcntl::OFlag::O_PATH;
#[cfg(all(unix, not(target_os = "linux")))]
const SEARCH_ONLY: nix::fcntl::OFlag = nix::fcntl::OFlag::O_SEARCH;

#[cfg(unix)]
fn replace(folder: &File, path: &Path, document: &[u8]) -> io::Result<()> {
    use std::hash::{BuildHasher, RandomState};

    use nix::fcntl::{OFlag, openat, renameat};
    use nix::sys::stat::Mode;
    use nix::unistd::{UnlinkatFlags, unlinkat};

    let draft = format!(".sbx-report-{:016x}", RandomState::new().hash_one(0));
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mut file =
        File::from(openat(folder, draft.as_str(), flags, Mode::from_bits_truncate(0o666))?);
    let written = file.write_all(document).and_then(|()| {
        Ok(renameat(folder, draft.as_str(), folder, path.file_name().unwrap_or_default())?)
    });
    if written.is_err() {
        let _ = unlinkat(folder, draft.as_str(), UnlinkatFlags::NoRemoveDir);
    }
    written
}
