//! The entry of a program that was started as a helper.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use super::failure::{Failure, Step};
use super::helper::{MARKER, Role, detached};
use super::message::{Request, ToOwner};
use super::sys::process::{SingleThreaded, exit};
use super::{init, launcher};

/// If this process was started as a helper, does that work and never returns.
///
/// It must be called before any thread is started.
pub fn run_if_helper() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|marker| marker != MARKER) {
        return;
    }
    let name = args.next().unwrap_or_default();
    let role = Role::ALL.into_iter().find(|role| name == role.as_str());
    let own = |stream: BorrowedFd<'_>| stream.try_clone_to_owned().unwrap_or_else(|_| exit(1));
    let channel = own(io::stdin().as_fd());
    match role {
        Some(Role::Launch) => {
            let (owner, diagnostics) = (ToOwner::from(channel), own(io::stderr().as_fd()));
            detached(&owner, &[diagnostics.as_fd()], || match owner.request()? {
                Some((Request::Start(start), _)) => {
                    launcher::run(&start, &owner, diagnostics.as_fd(), single_threaded()?)
                }
                Some(_) => Err(Failure::unexpected_message()),
                None => Ok(()),
            });
        }
        Some(Role::Init) => {
            // Standard output is the lock on the layers, when there are any.
            let (owner, lock) = (ToOwner::from(channel), own(io::stdout().as_fd()));
            detached(&owner, &[lock.as_fd()], || init::run(&owner, single_threaded()?));
        }
        #[cfg(target_os = "linux")]
        Some(Role::Restore) => super::linux::restore::serve(&channel.into()),
        _ => exit(1),
    }
    exit(0)
}

fn single_threaded() -> Result<SingleThreaded, Failure> {
    #[cfg(target_os = "linux")]
    let single = SingleThreaded::check();
    // SAFETY: there is no way to ask here, so this rests on the documented rule for callers.
    #[cfg(not(target_os = "linux"))]
    let single = Some(unsafe { SingleThreaded::assume() });
    let cause = "it has started a thread, or /proc is missing";
    single.ok_or_else(|| Failure::new(Step::Helper, "act as the helper", cause))
}
