//! How each kind of value is read from a tree or a flag, written as TOML and described in the schema.

mod paths;
mod scalars;
mod value;

#[cfg(feature = "yaml")]
pub(crate) use paths::guest_path;
pub(crate) use paths::{Binds, Glob, HostPath, RestrictedPath, Volumes, Workdirs, below};
pub(crate) use scalars::{
    Boolean, Count, Cpus, Engines, NamePattern, Net, Parsed, Secrets, Size, Source, Text, Time,
    Variables,
};
pub use value::Input;
pub(crate) use value::{Codec, Writer, one_or_many};
