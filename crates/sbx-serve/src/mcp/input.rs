//! The client's lines. The transport drops one that it cannot read, and the client would wait for
//! ever, so such a request is replaced with one whose answer says what was wrong.

use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;
use serde_json::{Value, json};

/// The method of a replacement. Its parameter `reason` is the error to answer with.
pub(super) const REFUSED: &str = "sbx/refused";
/// The transport's own limit.
const MAX_MIB: u64 = 16;
/// How far into a longer line its id is looked for.
const MAX_SEARCHED_BYTES: u64 = 256 << 20;

/// What an answer needs of a request. The rest is skipped without being decoded or kept.
#[derive(Deserialize)]
struct Request {
    id: Value,
    #[serde(default)]
    params: Params,
}

#[derive(Default, Deserialize)]
struct Params {
    #[serde(rename = "_meta")]
    meta: Option<Value>,
}

/// Ends after the next newline.
struct Line<R> {
    input: R,
    is_over: bool,
}

impl<R: BufRead> Read for Line<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_over {
            return Ok(0);
        }
        let ready = self.input.fill_buf()?;
        let ready = &ready[..ready.len().min(buffer.len())];
        let newline = ready.iter().position(|&byte| byte == b'\n');
        let count = newline.map_or(ready.len(), |at| at + 1);
        buffer[..count].copy_from_slice(&ready[..count]);
        self.input.consume(count);
        self.is_over = newline.is_some();
        Ok(count)
    }
}

/// The next line for the transport, or none at the end of `input`.
pub(super) fn next_line(input: impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let (mut line, mut start) = (Line { input, is_over: false }, Vec::new());
    let length = line.by_ref().take(MAX_MIB << 20).read_to_end(&mut start)? as u64;
    let is_too_long = length == MAX_MIB << 20 && !line.is_over;
    let reason = match serde_json::from_slice::<Value>(&start) {
        _ if start.is_empty() => return Ok(None),
        _ if is_too_long => {
            format!("the request is over the limit of {MAX_MIB} MiB; send less at once")
        }
        Err(cause) => {
            format!("the request is not valid JSON in Unicode: {cause}; correct its text")
        }
        Ok(_) => return Ok(Some(start)),
    };
    let whole = start.as_slice().chain(&mut line).take(MAX_SEARCHED_BYTES);
    let request = serde_json::from_reader(BufReader::new(whole));
    io::copy(&mut line, &mut io::sink())?;
    Ok(Some(match request {
        Ok(request) => replacement(request, &reason),
        // With no id there is nobody to answer, and the transport gives its own general error.
        Err(_) if is_too_long => b"{}\n".into(),
        Err(_) => start,
    }))
}

fn replacement(Request { id, params }: Request, reason: &str) -> Vec<u8> {
    let params = json!({"reason": reason, "_meta": params.meta.unwrap_or_else(|| json!({}))});
    format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": REFUSED, "params": params})).into()
}
