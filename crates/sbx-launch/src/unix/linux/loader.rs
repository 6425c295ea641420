//! The dynamic loader and libraries that this program runs with.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Each loaded object's address and path.
type Objects = Vec<(usize, PathBuf)>;

/// The loader and the libraries, or `None` for a static program.
pub(super) fn in_use() -> Option<(PathBuf, Vec<PathBuf>)> {
    let mut objects = Objects::new();
    // SAFETY: `collect` is given a live `Objects`, and nothing else touches it during the call.
    let base = unsafe {
        libc::dl_iterate_phdr(Some(collect), (&raw mut objects).cast());
        libc::getauxval(libc::AT_BASE) as usize
    };
    objects.retain(|(_, path)| path.is_absolute());
    let (_, loader) =
        objects.remove(objects.iter().position(|(address, _)| base != 0 && *address == base)?);
    Some((loader, objects.into_iter().map(|(_, path)| path).collect()))
}

unsafe extern "C" fn collect(
    info: *mut libc::dl_phdr_info,
    _: usize,
    objects: *mut c_void,
) -> c_int {
    // SAFETY: the loader passes a valid record, and `objects` is the pointer from `in_use`.
    let (info, objects) = unsafe { (&*info, &mut *objects.cast::<Objects>()) };
    if !info.dlpi_name.is_null() {
        // SAFETY: the name is a C string that lives as long as the object is loaded.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) };
        objects.push((info.dlpi_addr as usize, OsStr::from_bytes(name.to_bytes()).into()));
    }
    0
}
