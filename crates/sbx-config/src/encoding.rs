//! Text in whatever encoding it was saved.

use std::borrow::Cow;

use crate::{Result, invalid};

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16 { big_endian: bool },
}

impl Encoding {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        match bytes {
            [0xef, 0xbb, 0xbf, ..] => Self::Utf8WithMark,
            [0xff, 0xfe, ..] | [1..=127, 0, ..] => Self::Utf16 { big_endian: false },
            [0xfe, 0xff, ..] | [0, 1..=127, ..] => Self::Utf16 { big_endian: true },
            _ => Self::Utf8,
        }
    }

    pub(crate) fn encode(self, text: &str) -> Vec<u8> {
        let marked = format!("\u{feff}{text}");
        match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithMark => marked.into(),
            Self::Utf16 { big_endian } => {
                let order = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                marked.encode_utf16().flat_map(order).collect()
            }
        }
    }
}

/// The text of `bytes`, with no byte-order mark and with `\n` ending each line.
pub(crate) fn decode<'b>(name: &str, bytes: &'b [u8]) -> Result<Cow<'b, str>> {
    let text = decode_exactly(name, bytes)?;
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text
    })
}

/// As [`decode`], with the line ends as they are.
pub(crate) fn decode_exactly<'b>(name: &str, bytes: &'b [u8]) -> Result<Cow<'b, str>> {
    const HINT: &str = "save the file as UTF-8";
    if let Encoding::Utf16 { big_endian } = Encoding::of(bytes) {
        let order = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let (pairs, rest) = bytes.as_chunks();
        let units: Vec<u16> = pairs.iter().copied().map(order).collect();
        let text = String::from_utf16(&units).ok().filter(|_| rest.is_empty());
        let text = text.ok_or_else(|| invalid(format!("{name} is not valid UTF-16"), HINT))?;
        return Ok(text.trim_start_matches('\u{feff}').to_owned().into());
    }
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        invalid(format!("{name}:{line}: the text is not UTF-8"), HINT)
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
