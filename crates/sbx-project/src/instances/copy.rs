//! Copying between the host and an instance, by Docker's rules. The instance's own `tar` does its
//! half, so a copy can reach only what a command can.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sbx_exec::{Child, Error, ErrorKind, Instance, Stdio};
use sbx_rootfs::{remove_tree, unpack_tarball};

use super::files::cannot;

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

/// Copies the host's `source`, an absolute path, to `target` inside.
pub fn copy_in(instance: &Instance, source: &Path, target: &Path) -> Result<(), Error> {
    let missing = |cause| {
        Error::new(
            ErrorKind::MissingPath,
            format!("cannot copy {source:?}: {cause}"),
            "check that path",
        )
    };
    let copies_folder = source.symlink_metadata().map_err(missing)?.is_dir();
    let is_folder =
        instance.command("test").arg("-d").arg(Path::new(".").join(target)).output()?.success();
    refuse_file_as_folder(target, is_folder, copies_folder)?;
    let (folder, name) = place(source, target, is_folder);
    let mut child =
        tar(instance, folder, &["-xof", "-"].map(OsStr::new), Stdio::piped(), Stdio::null())?;
    let sent = child.stdin.take().map_or(Ok(()), |input| pack(source, name.as_ref(), input));
    let ended = finish(child);
    // If tar has failed, that is why the rest could not be sent.
    sent.or_else(|cause| {
        if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(missing(cause)) }
    })
    .and(ended)
}

/// Writes a tarball that has `source` as `name`. Devices, pipes and sockets are left out.
fn pack(source: &Path, name: &Path, output: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(BufWriter::new(output));
    archive.follow_symlinks(false);
    archive.sparse(false);
    let (mut pending, mut closed) = (vec![(source.to_owned(), name.to_owned())], Vec::new());
    while let Some((path, name)) = pending.pop() {
        let found = path.symlink_metadata()?;
        if found.is_dir() {
            // GNU tar counts on uid 0 to fill a read-only folder, which inside it may not.
            let (mut header, mode) = (tar::Header::new_gnu(), found.permissions().mode());
            header.set_metadata(&found);
            header.set_mode(mode | 0o700);
            archive.append_data(&mut header, &name, io::empty())?;
            for entry in fs::read_dir(&path)? {
                pending.push(entry.map(|it| (it.path(), name.join(it.file_name())))?);
            }
            closed.extend((mode & 0o700 != 0o700).then_some((path, name)));
        } else if found.is_file() || found.is_symlink() {
            archive.append_path_with_name(path, name)?;
        }
    }
    closed.iter().rev().try_for_each(|(path, name)| archive.append_dir(name, path))?;
    archive.into_inner()?.flush()
}

/// Copies `source` inside to the host's `target`, an absolute path.
pub fn copy_out(instance: &Instance, source: &Path, target: &Path) -> Result<(), Error> {
    let (from, original) = split(source);
    let (folder, name) = place(source, target, target.is_dir());
    let scratch = tempfile::Builder::new().prefix(".sbx-cp").tempdir_in(folder);
    let scratch = scratch.map_err(|cause| {
        Error::new(
            ErrorKind::MissingPath,
            format!("cannot write in {folder:?}: {cause}"),
            "check that path",
        )
    })?;
    let member = Path::new(".").join(original);
    let args = ["-cf".as_ref(), "-".as_ref(), member.as_os_str()];
    let mut child = tar(instance, from, &args, Stdio::null(), Stdio::piped())?;
    let unpacked = scratch.path().join("copy");
    let received = child
        .stdout
        .take()
        .map_or(Ok(()), |output| unpack_tarball(io::BufReader::new(output), &unpacked));
    let received = received
        .map_err(|error| Error::new(ErrorKind::Setup, error.message(), "check the instance's tar"));
    // Whatever else the instance has sent stays behind.
    let copy = if original == "." { unpacked.clone() } else { unpacked.join(original) };
    let landed = match finish(child) {
        Err(_)
            if received.is_err() && unpacked.read_dir().is_ok_and(|mut it| it.next().is_some()) =>
        {
            received
        }
        ended => ended.and(received),
    }
    .and_then(|()| refuse_file_as_folder(target, target.is_dir(), is_real_folder(&copy)))
    .and_then(|()| land(&copy, &folder.join(name)));
    let _ = remove_tree(scratch.path());
    landed
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Moves `copy` to `target`, into a folder that is there. A link there is never followed.
fn land(copy: &Path, target: &Path) -> Result<(), Error> {
    let mut pending: Vec<(PathBuf, PathBuf)> = vec![(copy.to_owned(), target.to_owned())];
    while let Some((copy, target)) = pending.pop() {
        let mut step = || {
            let mode = copy.symlink_metadata()?.permissions();
            if !is_real_folder(&copy) {
                return fs::rename(&copy, &target);
            }
            // A folder that cannot be written can neither move nor be emptied.
            fs::set_permissions(&copy, fs::Permissions::from_mode(0o700))?;
            if !is_real_folder(&target) {
                return fs::rename(&copy, &target)
                    .and_then(|()| fs::set_permissions(&target, mode));
            }
            for name in fs::read_dir(&copy)?.map(|entry| entry.map(|it| it.file_name())) {
                pending.push(name.map(|name| (copy.join(&name), target.join(&name)))?);
            }
            Ok(())
        };
        step()
            .map_err(cannot("copy to", &target))
            .map_err(|it| Error::new(it.kind(), it.message(), "move what is there away"))?;
    }
    Ok(())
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
