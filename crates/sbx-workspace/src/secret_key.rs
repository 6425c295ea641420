//! The key of the secret store, and sealing with it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use chacha20poly1305::aead::rand_core::RngCore;
use chacha20poly1305::aead::{Aead, KeyInit, OsRng, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Context, Result, if_present};
use crate::stored;

pub(crate) const VARIABLE: &str = "SBX_SECRET_KEY";
const NONCE_SIZE: usize = 24;

#[derive(Serialize, Deserialize)]
struct KeyFile {
    version: u32,
    key: Zeroizing<String>,
}

pub(crate) struct Key(XChaCha20Poly1305);

impl Key {
    pub(crate) fn from_variable(text: &str) -> Result<Self> {
        Self::from_hex(text).ok_or_else(|| {
            let message = format!("{VARIABLE} is not 64 hexadecimal digits");
            Error::new(ErrorKind::Invalid, message, "make a key with `openssl rand -hex 32`")
        })
    }

    fn from_hex(text: &str) -> Option<Self> {
        let bytes = Zeroizing::new(hex::decode(text.trim()).ok()?);
        XChaCha20Poly1305::new_from_slice(&bytes).ok().map(Self)
    }

    pub(crate) fn read(path: &Path) -> Result<Option<Self>> {
        if if_present(path.metadata()).cannot("read", path)?.is_some_and(|m| m.mode() & 0o077 != 0)
        {
            let message = format!("other users have access to the key {path:?}");
            return Err(Error::new(ErrorKind::Forbidden, message, "run `chmod 600` on it"));
        }
        let remedy = "restore it from a backup";
        let Some(file) = stored::read::<KeyFile>(path, remedy)? else { return Ok(None) };
        Self::from_hex(&file.key).map(Some).ok_or_else(|| stored::damaged(path, remedy))
    }

    /// Makes a key and stores it at `path`. The caller holds the store's lock.
    pub(crate) fn generate(path: &Path) -> Result<Self> {
        let bytes = Zeroizing::new(random::<32>()?);
        let key = Zeroizing::new(hex::encode(bytes.as_slice()));
        stored::replace(path, &KeyFile { version: stored::VERSION, key })?;
        Ok(Self(XChaCha20Poly1305::new(bytes.as_slice().into())))
    }

    /// A fresh nonce and the ciphertext, in hexadecimal. It opens only under the same `name`.
    pub(crate) fn seal(&self, name: &str, value: &[u8]) -> Result<String> {
        let nonce = random::<NONCE_SIZE>()?;
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: value, aad: name.as_bytes() });
        let sealed = sealed.map_err(|_| {
            Error::new(ErrorKind::Invalid, "the secret is too long", "store a shorter one")
        })?;
        Ok(hex::encode(nonce) + &hex::encode(sealed))
    }

    pub(crate) fn open(&self, name: &str, sealed: &str) -> Option<Zeroizing<Vec<u8>>> {
        let bytes = hex::decode(sealed).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<NONCE_SIZE>()?;
        let payload = Payload { msg, aad: name.as_bytes() };
        self.0.decrypt(&XNonce::from(*nonce), payload).ok().map(Zeroizing::new)
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    OsRng.try_fill_bytes(&mut bytes).map_err(|error| {
        let message = format!("the system gives no random numbers: {error}");
        Error::new(ErrorKind::Setup, message, "allow the getrandom call or /dev/urandom")
    })?;
    Ok(bytes)
}
