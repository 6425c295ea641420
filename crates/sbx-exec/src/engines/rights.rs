//! The sets of Landlock rights that a rule gives.

use sbx_launch::setup::landlock::Rights;

pub(super) const READ: Rights = Rights::EXECUTE.union(Rights::READ_FILE).union(Rights::READ_DIR);

/// A writable folder is no leave to reach the host's sockets and devices in it.
pub(super) const WRITE: Rights =
    Rights::RESOLVE_UNIX.union(Rights::MAKE_BLOCK).union(Rights::IOCTL_DEV).complement();

/// For a device: opening it in any way, but not replacing it.
pub(super) const USE: Rights = Rights::READ_FILE
    .union(Rights::READ_DIR)
    .union(Rights::WRITE_FILE)
    .union(Rights::TRUNCATE)
    .union(Rights::IOCTL_DEV);

pub(super) const CONNECT: Rights = Rights::RESOLVE_UNIX;
