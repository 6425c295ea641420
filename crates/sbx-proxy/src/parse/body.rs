//! Where the body of an HTTP request ends (RFC 9112).

use std::io::{self, ErrorKind};

/// What comes next in a body. Strict, so that no server can see an earlier end than this does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Body {
    /// This many bytes, then the end.
    Fixed(u64),
    ChunkStart,
    ChunkSize(u64),
    ChunkExtension(u64),
    SizeLineFeed(u64),
    /// This many bytes, then a line break.
    ChunkData(u64),
    DataLineFeed,
    TrailerStart,
    Trailer,
    TrailerLineFeed,
    LastLineFeed,
}

impl Body {
    /// Advances over the leading `bytes` that belong to the body, and counts them.
    pub(crate) fn take(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut taken = 0;
        while let Some(&byte) = bytes.get(taken) {
            match self {
                Self::Fixed(0) => break,
                Self::Fixed(left) | Self::ChunkData(left @ 1..) => {
                    let run = (*left).min((bytes.len() - taken) as u64);
                    *left -= run;
                    taken += run as usize;
                }
                _ => {
                    *self = self.after(byte).ok_or(ErrorKind::InvalidData)?;
                    taken += 1;
                }
            }
        }
        Ok(taken)
    }

    fn after(self, byte: u8) -> Option<Self> {
        let digit = || char::from(byte).to_digit(16).map(u64::from);
        let is_text = byte == b'\t' || !byte.is_ascii_control();
        Some(match (self, byte) {
            (Self::ChunkStart, _) => Self::ChunkSize(digit()?),
            (Self::ChunkSize(size) | Self::ChunkExtension(size), b'\r') => Self::SizeLineFeed(size),
            (Self::ChunkSize(size), b';') => Self::ChunkExtension(size),
            (Self::ChunkSize(size), _) => {
                Self::ChunkSize(Some(size * 16 + digit()?).filter(|&size| size < 1 << 31)?)
            }
            (Self::ChunkExtension(_), _) if is_text && byte != b'"' => self,
            (Self::SizeLineFeed(0) | Self::TrailerLineFeed, b'\n') => Self::TrailerStart,
            (Self::SizeLineFeed(size), b'\n') => Self::ChunkData(size),
            (Self::ChunkData(0), b'\r') => Self::DataLineFeed,
            (Self::DataLineFeed, b'\n') => Self::ChunkStart,
            (Self::TrailerStart, b'\r') => Self::LastLineFeed,
            (Self::TrailerStart, _) if byte.is_ascii_alphanumeric() => Self::Trailer,
            (Self::Trailer, b'\r') => Self::TrailerLineFeed,
            (Self::Trailer, _) if is_text => self,
            (Self::LastLineFeed, b'\n') => Self::Fixed(0),
            _ => return None,
        })
    }
}
