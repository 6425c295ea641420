//! What a command would find in a sandbox, probed from inside in one launch.

mod cache;
mod report;
mod target;
mod words;

pub use cache::cached;
pub use report::{Capabilities, NetworkMode};
pub use target::Target;
