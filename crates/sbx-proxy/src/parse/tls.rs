//! The server name in a TLS ClientHello (RFC 8446, RFC 6066).

use sbx_policy::egress::Host;

use super::{ParseError, Parsed, Reader, require, text};

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: u16 = 0;
const HOST_NAME: u8 = 0;

/// Any record type counts: some servers skip an alert that comes before the hello.
pub(crate) fn starts_record(first_byte: u8) -> bool {
    (20..=24).contains(&first_byte)
}

/// The name that a hello asks for, however it is split into records.
pub(crate) fn server_name(stream: &[u8]) -> Parsed<Option<Host>> {
    let mut records = Reader(stream);
    let mut handshake = Vec::new();
    loop {
        require(records.u8()? == HANDSHAKE)?;
        records.take(2)?; // version
        let fragment = records.counted(2)?;
        require(!fragment.is_empty())?;
        handshake.extend_from_slice(fragment);
        let mut message = Reader(&handshake);
        require(message.u8()? == CLIENT_HELLO)?;
        if let Ok(hello) = message.counted(3) {
            require(message.0.is_empty())?;
            let name = name_in_hello(Reader(hello)).map_err(|_| ParseError::Malformed)?;
            return Ok((name, stream.len() - records.0.len()));
        }
    }
}

fn name_in_hello(mut hello: Reader<'_>) -> Result<Option<Host>, ParseError> {
    hello.take(2 + 32)?; // version, random
    hello.counted(1)?; // session
    hello.counted(2)?; // cipher suites
    hello.counted(1)?; // compression methods
    if hello.0.is_empty() {
        return Ok(None);
    }
    let mut extensions = Reader(hello.counted(2)?);
    require(hello.0.is_empty())?;
    let mut name = None;
    while !extensions.0.is_empty() {
        let (kind, mut data) = (extensions.u16()?, Reader(extensions.counted(2)?));
        if kind == SERVER_NAME {
            let mut list = Reader(data.counted(2)?);
            require(list.u8()? == HOST_NAME)?;
            let host = text(list.counted(2)?).ok_or(ParseError::Malformed)?;
            // Of two names, the server might honour the one that was not checked.
            require(list.0.is_empty() && data.0.is_empty() && name.is_none())?;
            name = Some(host);
        }
    }
    Ok(name)
}
