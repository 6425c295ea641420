//! The client's messages in SOCKS5 with a password (RFC 1928, RFC 1929).

use sbx_policy::egress::{Host, Port, Target};

use super::{ParseError, Parsed, Reader, require, text};

pub(crate) const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const PASSWORD_METHOD: u8 = 2;
const CONNECT: u8 = 1;

pub(crate) const USE_PASSWORD: &[u8] = &[VERSION, PASSWORD_METHOD];
pub(crate) const NO_METHOD: &[u8] = &[VERSION, 0xff];
pub(crate) const LOGIN_ACCEPTED: &[u8] = &[LOGIN_VERSION, 0];
pub(crate) const LOGIN_REFUSED: &[u8] = &[LOGIN_VERSION, 1];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reply {
    Succeeded = 0,
    NotAllowed = 2,
    Unreachable = 4,
    UnsupportedCommand = 7,
}

impl Reply {
    pub(crate) fn bytes(self) -> [u8; 10] {
        [VERSION, self as u8, 0, 1, 0, 0, 0, 0, 0, 0]
    }
}

pub(crate) fn offers_password(stream: &[u8]) -> Parsed<bool> {
    let mut reader = Reader(stream);
    require(reader.u8()? == VERSION)?;
    Ok((reader.counted(1)?.contains(&PASSWORD_METHOD), stream.len() - reader.0.len()))
}

/// `USER:PASSWORD`.
pub(crate) fn login(stream: &[u8]) -> Parsed<Vec<u8>> {
    let mut reader = Reader(stream);
    require(reader.u8()? == LOGIN_VERSION)?;
    let pair = [reader.counted(1)?, reader.counted(1)?];
    Ok((pair.join(&b':'), stream.len() - reader.0.len()))
}

/// The target, or the reply that turns the request down.
pub(crate) fn request(stream: &[u8]) -> Parsed<Result<Target, Reply>> {
    let mut reader = Reader(stream);
    let [version, command, _, address_type] = reader.array()?;
    require(version == VERSION)?;
    let host = match address_type {
        1 => Some(Host::Ip(reader.array::<4>()?.into())),
        3 => text(reader.counted(1)?),
        4 => Some(Host::Ip(reader.array::<16>()?.into())),
        _ => return Err(ParseError::Malformed),
    };
    let target = match (command, host, Port::new(reader.u16()?)) {
        (CONNECT, Some(host), Some(port)) => Ok(Target::new(host, port)),
        (CONNECT, ..) => Err(Reply::NotAllowed),
        _ => Err(Reply::UnsupportedCommand),
    };
    Ok((target, stream.len() - reader.0.len()))
}
