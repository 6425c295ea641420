//! The network flags and the resource limits, through the `sbx` program.
#![cfg(target_os = "linux")]

mod cgroups;
mod clients;
mod denials;
mod landlock;
mod resource_limits;
mod ports;
mod upstream;
mod world;
