//! Opening things inside for the owner, who has no way in.

use std::fs::File;
use std::io::PipeWriter;
use std::os::fd::{AsFd, OwnedFd};

use nix::fcntl::OFlag;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

use crate::setup::Lent;
use crate::unix::failure::Result;
use crate::unix::message::{Event, ToOwner};

/// Sends what can be opened of `wanted`. `staging` holds the overlays' writes. Gives init's end of
/// the pipe for refusals.
pub(in crate::unix) fn lend(
    wanted: &[Lent],
    mut staging: Option<OwnedFd>,
    owner: &ToOwner,
) -> Result<Option<PipeWriter>> {
    let mut refusals = None;
    let open = |lent: &Lent| match lent {
        Lent::Path(path) => File::open(path).ok().map(OwnedFd::from),
        Lent::OverlayWrites => staging.take(),
        Lent::DatagramSocket => {
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            socket(AddressFamily::Inet, SockType::Datagram, flags, None).ok()
        }
        Lent::Refusals => {
            let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK).ok()?;
            refusals = Some(writer.into());
            Some(reader)
        }
    };
    let opened: Vec<_> =
        wanted.iter().take(crate::unix::channel::MAX_DESCRIPTORS).map(open).collect();
    let fds: Vec<_> = opened.iter().flatten().map(AsFd::as_fd).collect();
    if !fds.is_empty() {
        owner.report(&Event::Lent(opened.iter().map(Option::is_some).collect()), &fds)?;
    }
    Ok(refusals)
}
