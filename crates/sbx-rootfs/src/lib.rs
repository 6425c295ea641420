#![cfg_attr(unix, doc = include_str!("../README.md"))]
#![cfg_attr(not(unix), doc = "Golden images exist only on Unix.")]
#![cfg(unix)]

mod alpine;
mod apk;
mod archive;
mod build;
mod collect;
mod copy;
mod error;
mod http;
mod image;
mod lock;
mod manifest;
#[cfg_attr(not(feature = "oci"), path = "oci/off.rs")]
mod oci;
mod owners;
mod prepare;
mod progress;
mod recipe;
mod remove;
mod resolve;
mod stage;
mod store;
mod unpack;

pub use apk::Install;
pub use error::{Error, ErrorKind};
pub use image::{GenerationId, Image};
pub use progress::Progress;
pub use recipe::{Recipe, Tier};
pub use remove::remove_tree;
pub use store::ImageStore;
pub use unpack::unpack_tarball;

/// The entry point for the fuzzer.
#[cfg(fuzzing)]
pub fn fuzz_release_index(bytes: &[u8]) {
    alpine::index_entries(&String::from_utf8_lossy(bytes));
}
