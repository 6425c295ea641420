//! The text of a file that a person saved.

use std::borrow::Cow;

use crate::{Result, invalid};

/// The text of the file `name`: UTF-8, unless a byte-order mark says otherwise.
pub fn decode<'b>(name: &str, bytes: &'b [u8]) -> Result<Cow<'b, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // No such file holds a NUL, and UTF-16 without a mark is full of them.
    let Some(at) = text.find(|c| c == '\0' || is_malformed && c == '\u{fffd}') else {
        return Ok(text);
    };
    let line = text[..at].matches('\n').count() + 1;
    let message = format!("{name}:{line}: the text is not {}", encoding.name());
    Err(invalid(message, "save the file as UTF-8"))
}

/// As [`decode`], with `\n` ending each line.
pub(crate) fn decode_lines(name: &str, bytes: &[u8]) -> Result<String> {
    Ok(decode(name, bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}
