//! The network flags and the resource limits, through the `sbx` program.
#![cfg(target_os = "linux")]

#[cfg(feature = "tls")]
mod agents;
mod asking;
mod cgroups;
mod clients;
mod denials;
mod landlock;
#[cfg(feature = "tls")]
mod origin;
mod ports;
#[cfg(feature = "tls")]
mod readme;
#[cfg(feature = "tls")]
mod requests;
mod resource_limits;
#[cfg(feature = "tls")]
mod secrets;
#[cfg(feature = "tls")]
mod trust;
mod upstream;
mod world;
