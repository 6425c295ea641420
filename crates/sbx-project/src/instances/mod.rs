//! Named instances: sandboxes that stay up, and that any process of the user's can reach.

mod copy;
mod files;
mod host_side;
mod jobs;
mod log;
mod name;
mod owner;
mod registry;
mod warnings;

pub use jobs::{Job, JobStatus, jobs};
pub use log::Follower;
pub use name::Name;
pub use registry::{Entry, Record, living};
pub use warnings::tell_left_warnings;
