//! Copying between the host and an instance, by Docker's rules. The instance's own `tar` does its
//! half, so a copy can reach only what a command can.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sbx_exec::{Child, Error, ErrorKind, Instance, Stdio};
use sbx_rootfs::unpack_tarball;

use super::host_side::{land, open_folder, pack};
use super::registry::Entry;
use crate::context::Context;
use crate::scratch::Scratch;

/// The folder that holds `path`, and its name there. That is `.` for a path that ends so, which
/// stands for a folder's contents.
fn split(path: &Path) -> (&Path, &OsStr) {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) if !path.as_os_str().as_bytes().ends_with(b"/.") => {
            (if parent.as_os_str().is_empty() { Path::new(".") } else { parent }, name)
        }
        _ => (path, OsStr::new(".")),
    }
}

/// The folder to copy into, and the copy's name there.
fn place<'a>(source: &'a Path, target: &'a Path, is_folder: bool) -> (&'a Path, &'a OsStr) {
    if is_folder { (target, split(source).1) } else { split(target) }
}

fn refuse_file_as_folder(target: &Path, is_folder: bool, copies_folder: bool) -> Result<(), Error> {
    if is_folder || copies_folder || !target.as_os_str().as_bytes().ends_with(b"/") {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::MissingPath,
        format!("{target:?} is not a folder"),
        "create it first",
    ))
}

impl Entry {
    /// The instance, and its project on the host.
    fn for_copy(&self) -> Result<(Instance, PathBuf), Error> {
        self.require_alive()?;
        let instance = self.connect()?;
        // One that is still starting answers once it has its record.
        let _ = instance.warnings();
        Ok((instance, self.record()?.map(|record| record.project).unwrap_or_default().into()))
    }

    /// Copies the host's `source`, an absolute path, to `target` inside. Gives the copy's path.
    pub fn copy_in(&self, source: &Path, target: &Path) -> Result<PathBuf, Error> {
        let (instance, project) = self.for_copy()?;
        let failed = on_host("copy", source);
        let copies_folder = source.symlink_metadata().map_err(&failed)?.is_dir();
        let (from, original) = split(source);
        let from = open_folder(from, &project).map_err(&failed)?;
        let test = instance.command("test").arg("-d").arg(Path::new(".").join(target)).output();
        let is_folder = test?.success();
        refuse_file_as_folder(target, is_folder, copies_folder)?;
        let (folder, name) = place(source, target, is_folder);
        let args = ["-xof", "-"].map(OsStr::new);
        let mut child = tar(&instance, folder, &args, Stdio::piped(), Stdio::null())?;
        let sent =
            child.stdin.take().map_or(Ok(()), |input| pack(&from, original, name.as_ref(), input));
        match (sent, finish(child)) {
            // Otherwise tar has failed, and says why.
            (Err(cause), _) if cause.kind() != io::ErrorKind::BrokenPipe => Err(failed(cause)),
            (_, ended) => ended.map(|()| folder.join(name)),
        }
    }

    /// Copies `source` inside, if it has no more than `max_size` bytes, to the host's `target`, an
    /// absolute path. Gives the copy's path.
    pub fn copy_out(
        &self,
        context: &Context,
        source: &Path,
        target: &Path,
        max_size: u64,
    ) -> Result<PathBuf, Error> {
        let (instance, project) = self.for_copy()?;
        let (failed, is_folder) = (on_host("copy to", target), target.is_dir());
        let (path, name) = place(source, target, is_folder);
        let folder = open_folder(path, &project).map_err(&failed)?;
        // Out of the instance's reach.
        let scratch = Scratch::new(context)?;
        let unpacked = scratch.path().join("copy");

        let (from, original) = split(source);
        let member = Path::new(".").join(original);
        let args = ["-cf".as_ref(), "-".as_ref(), member.as_os_str()];
        let mut child = tar(&instance, from, &args, Stdio::null(), Stdio::piped())?;
        let receive = |output| unpack_tarball(io::BufReader::new(output), &unpacked, max_size);
        let received = child.stdout.take().map_or(Ok(()), receive);
        match (received, finish(child)) {
            (Err(error), _) if error.kind() == sbx_rootfs::ErrorKind::TooLarge => {
                let message = format!("{source:?} is larger than the limit of {max_size} bytes");
                return Err(Error::new(ErrorKind::Invalid, message, "raise it with --max-size"));
            }
            (Err(error), ended) if ended.is_ok() || error.kind() == sbx_rootfs::ErrorKind::Io => {
                return Err(Error::new(ErrorKind::Setup, error.message(), error.hint()));
            }
            (_, ended) => ended?,
        }
        // Whatever else the instance has sent stays behind.
        let copy = if original == "." { unpacked } else { unpacked.join(original) };
        refuse_file_as_folder(
            target,
            is_folder,
            copy.symlink_metadata().is_ok_and(|it| it.is_dir()),
        )?;
        land(&copy, &folder, name).map(|()| path.join(name)).map_err(failed)
    }
}

fn on_host(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let hint = "check that path and what is in it, and name a link's place by its own path";
        Error::new(ErrorKind::MissingPath, format!("cannot {verb} {path:?}: {cause}"), hint)
    }
}

fn tar(
    instance: &Instance,
    folder: &Path,
    args: &[&OsStr],
    input: Stdio,
    output: Stdio,
) -> Result<Child, Error> {
    let mut command = instance.command("tar");
    command.args(args).current_dir(folder).env("TAR_OPTIONS", "");
    command.stdin(input).stdout(output).stderr(Stdio::capture()).spawn()
}

fn finish(mut child: Child) -> Result<(), Error> {
    let outcome = child.wait()?;
    if outcome.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(outcome.stderr());
    let cause =
        said.lines().next().map_or_else(|| format!("status {}", outcome.exit_code()), Into::into);
    let hint = "check the path, and that a command in the instance may use it";
    Err(Error::new(ErrorKind::Setup, format!("the copy failed inside: {cause}"), hint))
}
