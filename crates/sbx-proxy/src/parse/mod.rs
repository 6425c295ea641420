//! Everything that reads bytes chosen by the sandbox. No I/O.

pub(crate) mod body;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) mod dns;
pub(crate) mod http;
#[cfg(any(target_os = "linux", fuzzing, test))]
pub(crate) mod packet_log;
pub(crate) mod socks;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod tls;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ParseError {
    /// More bytes could complete the message.
    Incomplete,
    Malformed,
}

/// A message from the start of a stream, and its length in bytes.
pub(crate) type Parsed<T> = Result<(T, usize), ParseError>;

/// A cursor over big-endian fields. Running out of bytes is [`ParseError::Incomplete`].
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], ParseError> {
        self.0.split_off(..length).ok_or(ParseError::Incomplete)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], ParseError> {
        self.take(N)?.try_into().map_err(|_| ParseError::Incomplete)
    }

    fn u8(&mut self) -> Result<u8, ParseError> {
        self.array().map(u8::from_be_bytes)
    }

    fn u16(&mut self) -> Result<u16, ParseError> {
        self.array().map(u16::from_be_bytes)
    }

    /// A field that starts with its length, written in `width` bytes.
    fn counted(&mut self, width: usize) -> Result<&'a [u8], ParseError> {
        let length = self.take(width)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
        self.take(length)
    }
}

fn require(condition: bool) -> Result<(), ParseError> {
    if condition { Ok(()) } else { Err(ParseError::Malformed) }
}

fn text<T: std::str::FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}
