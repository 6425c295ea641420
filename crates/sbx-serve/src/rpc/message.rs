//! Reading the client's lines.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::fault::{Code, Fault};

pub(super) const MAX_MIB: u64 = 256;

pub(super) enum Message {
    Request(Request),
    /// The answer to a request of the server's.
    Response {
        id: Value,
        result: Value,
    },
    /// With the id to answer to.
    Unreadable(Value, Fault),
}

pub(super) struct Request {
    /// A notification has none.
    pub(super) id: Option<Value>,
    pub(super) method: String,
    pub(super) params: Option<Box<RawValue>>,
    pub(super) attachment: Vec<u8>,
}

#[derive(Deserialize)]
struct Envelope {
    jsonrpc: Option<String>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<Value>,
    method: Option<String>,
    params: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "even_if_null")]
    result: Option<Value>,
    error: Option<Value>,
    /// How many bytes follow the line.
    #[serde(default)]
    attachment: u64,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// The next message, or none at the end of `input`.
pub(super) fn next(input: &mut impl BufRead) -> io::Result<Option<Message>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        if input.take(MAX_MIB << 20).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
    }
    if line.len() as u64 == MAX_MIB << 20 && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
        return ensure_no_attachment(&line).map(|()| Some(too_long(&line)));
    }
    let envelope: serde_json::Result<Envelope> = serde_json::from_slice(&line);
    if envelope.is_err() {
        ensure_no_attachment(&line)?;
    }
    let size = envelope.as_ref().map_or(0, |it| it.attachment);
    if size > MAX_MIB << 20 {
        return io::copy(&mut input.take(size), &mut io::sink()).map(|_| Some(too_long(&line)));
    }
    let mut attachment = Vec::with_capacity(size as usize);
    let is_whole = input.take(size).read_to_end(&mut attachment)? as u64 == size;
    Ok(is_whole.then(|| interpret(&line, envelope, attachment)))
}

/// The size of an unreadable line's attachment is unknown, so its bytes would pass for requests.
fn ensure_no_attachment(line: &[u8]) -> io::Result<()> {
    const KEY: &[u8] = br#""attachment""#;
    match line.windows(KEY.len()).any(|part| part == KEY) {
        true => Err(io::Error::other("a request with an attachment cannot be read")),
        false => Ok(()),
    }
}

fn too_long(line: &[u8]) -> Message {
    let hint = "send large data in pieces, with file.write or process.write";
    let fault = Fault::over_limit("the request", format_args!("{MAX_MIB} MiB"), hint);
    Message::Unreadable(early_id(line), fault)
}

fn interpret(line: &[u8], envelope: serde_json::Result<Envelope>, attachment: Vec<u8>) -> Message {
    let refuse = |id, code, why: &dyn std::fmt::Display| {
        Message::Unreadable(
            id,
            Fault::protocol(code, format_args!("cannot read the request: {why}")),
        )
    };
    if line.trim_ascii_start().starts_with(b"[") {
        return refuse(Value::Null, Code::InvalidRequest, &"each must have a line of its own");
    }
    match envelope {
        Err(cause) => {
            let code = if cause.is_data() { Code::InvalidRequest } else { Code::Parse };
            refuse(early_id(line), code, &cause)
        }
        Ok(Envelope { jsonrpc: Some(version), id, method: Some(method), params, .. })
            if version == "2.0" =>
        {
            Message::Request(Request { id, method, params, attachment })
        }
        Ok(Envelope { id: Some(id), method: None, result, error, .. })
            if result.is_some() || error.is_some() =>
        {
            Message::Response { id, result: result.unwrap_or_default() }
        }
        Ok(Envelope { id, .. }) => {
            let why = r#"it needs "jsonrpc": "2.0" and a method"#;
            refuse(id.unwrap_or_default(), Code::InvalidRequest, &why)
        }
    }
}

/// The id of a request that is cut or broken further on, so that its caller does not wait for ever.
fn early_id(line: &[u8]) -> Value {
    struct Finder<'a>(&'a mut Value);
    impl<'de> serde::de::Visitor<'de> for Finder<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: serde::de::MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while map.next_key::<String>()?.is_some_and(|key| key != "id") {
                map.next_value::<serde::de::IgnoredAny>()?;
            }
            map.next_value().map(|id| *self.0 = id)
        }
    }
    let mut id = Value::Null;
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(Finder(&mut id));
    id
}
