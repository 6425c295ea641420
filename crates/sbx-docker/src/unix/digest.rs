use std::ffi::OsStr;

use sha2::{Digest, Sha256};

/// The SHA-256 of `parts` with NUL bytes between them, in hexadecimal.
pub(super) fn digest(parts: &[&OsStr]) -> String {
    let parts: Vec<_> = parts.iter().map(|part| part.as_encoded_bytes()).collect();
    format!("{:x}", Sha256::digest(parts.join(&0)))
}
