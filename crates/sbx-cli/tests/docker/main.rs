//! The docker and podman engines, against a real private daemon and a private store.
#![cfg(target_os = "linux")]

/// A [`Dock`](dock::Dock) for `$who`. Without a daemon, the test is skipped.
macro_rules! dock {
    ($who:expr) => {
        match sbx_testkit::Docker::get() {
            Some(docker) => crate::dock::Dock::new(sbx_testkit::scene!($who), docker),
            None => return,
        }
    };
}

mod commands;
mod dock;
mod files;
mod inside;
mod instances;
mod lifecycle;
mod limits;
mod podman;
mod sources;
mod volumes;
