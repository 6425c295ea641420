//! The address that a call names.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use socket2::{SockAddr, SockAddrStorage};

use super::call::Call;

/// Reads, once, the address in the argument `index`. The next one is its length.
pub(super) fn of(call: &Call, index: usize) -> io::Result<SockAddr> {
    const ROOM: usize = size_of::<libc::sockaddr_storage>();
    let length =
        usize::try_from(call.int(index + 1)).ok().filter(|length| (2..=ROOM).contains(length));
    let bytes = call.read(call.arg(index), length.ok_or(Errno::EINVAL)?)?;
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: the storage is plain bytes of that size.
    let room = unsafe { storage.view_as::<[u8; ROOM]>() };
    room[..bytes.len()].copy_from_slice(&bytes);
    // SAFETY: all of the storage is initialized, and the length is within it.
    let address = unsafe { SockAddr::new(storage, bytes.len() as _) };
    let is_too_long = address.is_unix() && bytes.len() > size_of::<libc::sockaddr_un>();
    if is_too_long { Err(Errno::EINVAL.into()) } else { Ok(address) }
}

/// The path in a Unix address, as the kernel reads it: up to a NUL, if there is one.
pub(super) fn path(address: &SockAddr) -> Option<&Path> {
    // SAFETY: an address has as many initialized bytes as its length says.
    let bytes = unsafe {
        std::slice::from_raw_parts(address.as_ptr().cast::<u8>(), address.len() as usize)
    };
    let name = bytes.get(2..)?.split(|byte| *byte == 0).next()?;
    (address.is_unix() && !name.is_empty()).then(|| OsStr::from_bytes(name).as_ref())
}

/// Where a connection to `asked` goes, in one spelling. An unspecified address means this machine.
pub(super) fn destination(asked: SocketAddr) -> SocketAddr {
    let ip = match asked.ip().to_canonical() {
        IpAddr::V4(any) if any.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(any) if any.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        ip => ip,
    };
    SocketAddr::new(ip, asked.port())
}

/// `address` as a socket of the family of `like` takes it.
pub(super) fn spelled(address: SocketAddr, like: SocketAddr) -> SockAddr {
    match (address.ip(), like) {
        (IpAddr::V4(ip), SocketAddr::V6(_)) => {
            SocketAddr::new(ip.to_ipv6_mapped().into(), address.port()).into()
        }
        _ => address.into(),
    }
}
