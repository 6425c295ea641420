//! The proxy against the real kernel and real clients. Every test runs in a network namespace of its
//! own that stands for the host, so it can use any address and reach nothing real.
#![cfg(target_os = "linux")]

mod chain;
mod explicit;
mod host;
mod load;
mod ports;
mod sandbox;
mod servers;
mod streams;
mod transparent;
