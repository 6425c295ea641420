mod client;
mod commands;
mod compose;
mod container;
mod digest;
mod explain;
mod image;
mod limits;
mod run_dir;
mod script;
mod shim;
mod submounts;
mod volumes;

pub use client::Client;
pub use container::Container;
pub use explain::explain;
pub use shim::podman_behind;
