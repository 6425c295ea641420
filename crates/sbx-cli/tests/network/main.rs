//! The network flags and the resource limits, through the `sbx` program.
#![cfg(target_os = "linux")]

mod cgroups;
mod clients;
mod denials;
mod landlock;
mod ports;
mod resource_limits;
mod upstream;
mod world;
