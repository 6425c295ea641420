//! Linux's confinement: namespaces, mounts, Landlock and seccomp.

pub(crate) mod broker;
pub(super) mod bwrap;
pub(super) mod cores;
pub(super) mod file_system;
pub(super) mod guards;
pub(crate) mod landlock;
mod layers;
pub(super) mod lending;
mod loader;
mod mount_points;
mod mounts;
pub(super) mod namespaces;
pub(super) mod owners;
pub(super) mod privileges;
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
pub(super) mod resolvers;
pub(super) mod restore;
pub(super) mod seccomp;
mod shared_layers;
pub(super) mod subordinate_ids;
pub(super) mod underlay;
