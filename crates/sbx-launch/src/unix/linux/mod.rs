//! Linux's confinement: namespaces, mounts, Landlock and seccomp.

#[cfg(target_env = "gnu")]
pub(super) mod bare_main;
pub(super) mod bwrap;
pub(super) mod cores;
pub(super) mod file_system;
pub(super) mod guards;
pub(crate) mod landlock;
mod layers;
mod loader;
mod mount_points;
mod mounts;
pub(super) mod namespaces;
pub(super) mod privileges;
pub(super) mod restore;
pub(super) mod seccomp;
mod shared_layers;
pub(super) mod underlay;
