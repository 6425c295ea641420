//! Git's index without its cache of file times.
//!
//! `git status`, which editors and prompts run all day, rewrites the index to refresh that cache.
//! Only a change to what is staged is the user's work.

use std::path::Path;

pub(crate) const MAX_BYTES: u64 = 64 << 20;

pub(crate) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.iter().any(|name| name == ".git")
}

/// The mode, object, flags and name of each entry. `None` for anything but a whole SHA-1 index of
/// version 2 or 3, which is then compared byte for byte.
pub(crate) fn staged(path: &Path, index: &[u8]) -> Option<Vec<u8>> {
    let number = |bytes: &[u8], at: usize| {
        Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    if !is_index(path) || !index.starts_with(b"DIRC") || !matches!(number(index, 4)?, 2 | 3) {
        return None;
    }
    let mut staged = Vec::new();
    let mut rest = index.get(12..)?;
    for _ in 0..number(index, 8)? {
        let flags = u16::from_be_bytes(*rest.get(60..)?.first_chunk()?);
        let name = if flags & 0x4000 == 0 { 62 } else { 64 };
        let length = rest.get(name..)?.iter().position(|&byte| byte == 0)?;
        if length.min(0xfff) != usize::from(flags & 0xfff) {
            return None;
        }
        staged.extend(&rest[24..28]);
        staged.extend(&rest[40..=name + length]);
        rest = rest.get((name + length + 8) & !7..)?;
    }
    // An extension in lower case changes what the entries mean; the others are caches.
    while rest.len() > 20 {
        rest[0].is_ascii_uppercase().then_some(())?;
        rest = rest.get(number(rest, 4)?.checked_add(8)?..)?;
    }
    (rest.len() == 20).then_some(staged)
}
