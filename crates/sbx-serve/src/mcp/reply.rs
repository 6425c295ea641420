//! What a call answers, in words that a model can use.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rmcp::model::{CallToolResult, ContentBlock};
use sbx_exec::{Error, ErrorKind, Outcome};
use serde_json::{Value, json};

/// Up to this size, a stream that is not text is also given exactly.
const MAX_EXACT_BYTES: usize = 1024;

pub(super) struct Reply {
    pub(super) document: Value,
    pub(super) is_error: bool,
    pub(super) image: Option<ContentBlock>,
}

impl Reply {
    pub(super) fn success(document: Value) -> Self {
        Self { document, is_error: false, image: None }
    }

    pub(super) fn of_error(error: &Error) -> Self {
        let result: Value =
            serde_json::from_str(&sbx_exec::error_to_json(error)).unwrap_or_default();
        Self {
            is_error: true,
            ..Self::success(json!({"status": "error", "error": result["error"]}))
        }
    }

    pub(super) fn of(outcome: &Outcome) -> Self {
        Self::of_result(outcome, serde_json::from_str(&outcome.to_json()).unwrap_or_default())
    }

    /// `result` is the JSON document of `outcome`.
    pub(super) fn of_result(outcome: &Outcome, result: Value) -> Self {
        let mut reply = Self { is_error: !outcome.success(), ..Self::success(result) };
        // These are the same in every result, and a model pays for each word.
        ["version", "engine", "enforcement"].iter().for_each(|name| drop(reply.take(name)));
        for name in ["stdout", "stderr"] {
            let bytes = reply.take_stream(name);
            reply.put_stream(name, &bytes);
        }
        reply
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.document.as_object_mut()?.remove(name)
    }

    pub(super) fn take_stream(&mut self, name: &str) -> Vec<u8> {
        let exact = self.take(&format!("{name}_base64"));
        let text = self.take(name).and_then(|text| Some(text.as_str()?.into()));
        exact.and_then(|exact| BASE64.decode(exact.as_str()?).ok()).or(text).unwrap_or_default()
    }

    /// Binary data is summed up, unless it is short.
    pub(super) fn put_stream(&mut self, name: &str, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let is_odd =
            |c: &char| *c == '\u{fffd}' || c.is_control() && !"\t\n\r\x1b\x08".contains(*c);
        let is_short = bytes.len() <= MAX_EXACT_BYTES;
        if is_short && str::from_utf8(bytes).is_err() {
            self.document[format!("{name}_base64")] = BASE64.encode(bytes).into();
        }
        let odd = text.chars().filter(is_odd).count();
        self.document[name] = match is_short || odd <= MAX_EXACT_BYTES && odd * 4 < bytes.len() {
            true => text.into(),
            false => "[left out, as it is not UTF-8 text; pipe it through base64 or iconv]".into(),
        };
    }

    /// Without what only says how the tool's own command went.
    pub(super) fn in_brief(mut self) -> Self {
        ["duration_ms", "error", "signal", "usage"].iter().for_each(|name| drop(self.take(name)));
        self
    }

    /// Gives the standard output as the field `name`.
    pub(super) fn calling_output(mut self, name: &str) -> Self {
        let bytes = self.take_stream("stdout");
        self.put_stream(name, &bytes);
        self
    }

    pub(super) fn with_image(self, bytes: &[u8], kind: &str) -> Self {
        Self { image: Some(ContentBlock::image(BASE64.encode(bytes), kind)), ..self }
    }
}

impl From<Reply> for CallToolResult {
    fn from(Reply { document, is_error, image }: Reply) -> Self {
        let mut result =
            if is_error { Self::structured_error(document) } else { Self::structured(document) };
        result.content.extend(image);
        result
    }
}

pub(super) fn invalid(problem: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("bad arguments: {problem}"),
        "see the tool's input schema",
    )
}
