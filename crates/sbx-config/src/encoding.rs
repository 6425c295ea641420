//! The text of a file that a person saved.

use std::borrow::Cow;

use crate::{Result, invalid};

/// The text of the file `name`: UTF-8, unless a byte-order mark says otherwise.
pub fn decode<'b>(name: &str, bytes: &'b [u8]) -> Result<Cow<'b, str>> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if !is_malformed {
        return Ok(text);
    }
    let line = text.lines().take_while(|line| !line.contains('\u{fffd}')).count() + 1;
    let message = format!("{name}:{line}: the text is not {}", encoding.name());
    Err(invalid(message, "save the file as UTF-8"))
}

/// As [`decode`], with `\n` ending each line.
pub(crate) fn decode_lines(name: &str, bytes: &[u8]) -> Result<String> {
    Ok(decode(name, bytes)?.replace("\r\n", "\n").replace('\r', "\n"))
}
