#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod builder;
mod container;
pub mod egress;
mod engine;
mod error;
mod features;
mod guarantee;
mod held;
mod host;
mod image;
mod listed;
mod memory_fs;
mod mount;
mod plan;
mod policy;
mod query;
mod rating;
mod resolve;
mod rule;
mod validate;
mod written;

pub use builder::PolicyBuilder;
pub use container::{CacheVolumes, ContainerSource};
pub use engine::{Capabilities, Engine, EngineChoice};
pub use error::{Error, ErrorKind};
pub use features::Features;
pub use guarantee::{Enforcement, Guarantee, Level, Rating};
pub use held::{Held, Holding};
pub use host::{CacheUse, Entry, Host, HostFs, User};
pub use image::ImageSettings;
pub use memory_fs::MemoryFs;
pub use mount::{KeptCache, Layer, Mount, MountKind};
pub use plan::{PathRule, Plan};
pub use policy::{Limits, Network, Policy, Workdir};
pub use rule::{Access, Origin};
pub use written::Written;
