//! Copying one file's contents, by reflink where the disk can.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::BorrowedFd;

use rustix::fs::{self, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

/// Makes the file `name` in `folder`, and gives it open.
pub(crate) fn copy(mut original: &File, folder: BorrowedFd<'_>, name: &CStr) -> io::Result<File> {
    let open = |flags| {
        fs::openat(folder, name, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR).map(File::from)
    };
    #[cfg(target_os = "macos")]
    if fs::fclonefileat(original, folder, name, fs::CloneFlags::empty()).is_ok() {
        return Ok(open(OFlags::RDONLY)?);
    }
    let mut copy = open(OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    #[cfg(target_os = "linux")]
    if fs::ioctl_ficlone(&copy, original).is_ok() {
        return Ok(copy);
    }
    // Holes stay holes, or a file that takes no space could fill the disk.
    let (length, mut end) = (original.metadata()?.len(), 0);
    while end < length {
        let start = match fs::seek(original, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return copy.set_len(length).map(|()| copy),
            start => start?,
        };
        end = fs::seek(original, SeekFrom::Hole(start))?;
        original.seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut original.take(end - start), &mut copy)?;
    }
    Ok(copy)
}
