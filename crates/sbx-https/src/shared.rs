//! What all connections of one sandbox use.

use std::sync::{Arc, OnceLock};

use rustls::ClientConfig;

use crate::{Authority, Secrets, trust};

pub(crate) struct Shared {
    pub(crate) authority: Arc<Authority>,
    pub(crate) secrets: Arc<Secrets>,
    trusted: Arc<[u8]>,
    client_config: OnceLock<Result<ClientConfig, String>>,
}

impl Shared {
    pub(crate) fn new(
        authority: Arc<Authority>,
        trusted: Arc<[u8]>,
        secrets: Arc<Secrets>,
    ) -> Self {
        Self { authority, secrets, trusted, client_config: OnceLock::new() }
    }

    pub(crate) fn client_config(&self) -> Result<ClientConfig, String> {
        let make = || trust::client_config(&self.trusted).map_err(|cause| cause.to_string());
        self.client_config.get_or_init(make).clone()
    }
}
