#![cfg_attr(unix, doc = include_str!("../README.md"))]
#![cfg_attr(not(unix), doc = "Empty on this platform: the proxy needs Unix.")]
#![cfg(unix)]

mod authority;
mod body;
mod connection;
mod request;
mod response;
mod scrub;
mod secret;
mod service;
mod shared;
mod stand_in;
mod trust;
mod upload;
mod upstream;
mod websocket;

pub use authority::Authority;
pub use secret::{Fetch, Rotation, Secrets};
pub use service::Service;
pub use trust::java_trust_store;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// No lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build")]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
