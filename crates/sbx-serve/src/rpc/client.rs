//! Writing to the client: answers, notices and questions.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use sbx_project::Observer;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fault::Fault;
use crate::lock::lock;

/// A number that the client chooses.
pub(super) type SandboxId = u64;

/// From the server, with no answer: something that the user should know, as it happens.
#[derive(Serialize, JsonSchema)]
pub(super) struct Notice {
    sandbox: Option<SandboxId>,
    /// With control characters escaped.
    text: String,
}

/// From the server: whether a host that no rule allows may be reached. The connection waits for
/// `true` or `false`.
#[derive(Serialize, JsonSchema)]
pub(super) struct Ask {
    sandbox: SandboxId,
    /// As `allow_host` takes it.
    host: String,
}

pub(super) struct Client {
    output: Mutex<File>,
    questions: Mutex<HashMap<u64, (SandboxId, Sender<bool>)>>,
    asked: AtomicU64,
}

impl Client {
    pub(super) fn new(output: File) -> Self {
        Self { output: output.into(), questions: Mutex::default(), asked: AtomicU64::new(0) }
    }

    /// If the client has gone, the end of the input follows.
    fn send(&self, message: &Value) {
        let _ = lock(&self.output).write_all(format!("{message}\n").as_bytes());
    }

    pub(super) fn respond(&self, id: &Value, result: &RawValue, attachment: Option<Vec<u8>>) {
        let size = attachment.as_ref().map(|it| format!(",\"attachment\":{}", it.len()));
        let size = size.unwrap_or_default();
        let line = format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{result}{size}}}\n");
        let mut output = lock(&self.output);
        let mut parts = [line.into_bytes()].into_iter().chain(attachment);
        let _ = parts.try_for_each(|part| output.write_all(&part));
    }

    pub(super) fn refuse(&self, id: &Value, fault: &Fault) {
        self.send(&json!({"jsonrpc": "2.0", "id": id, "error": fault}));
    }

    pub(super) fn notice(&self, sandbox: Option<SandboxId>, text: &str) {
        let params = Notice { sandbox, text: sbx_escape::printable_lines(text) };
        self.send(&json!({"jsonrpc": "2.0", "method": "notice", "params": params}));
    }

    /// `is_open` is asked once the question can be withdrawn.
    pub(super) fn ask(&self, sandbox: SandboxId, host: String, is_open: impl Fn() -> bool) -> bool {
        let (id, (sender, answer)) = (self.asked.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        lock(&self.questions).insert(id, (sandbox, sender));
        if is_open() {
            let params = Ask { sandbox, host };
            self.send(&json!({"jsonrpc": "2.0", "id": id, "method": "ask", "params": params}));
        } else {
            self.withdraw_questions(sandbox);
        }
        answer.recv().unwrap_or(false)
    }

    pub(super) fn take_answer(&self, id: &Value, result: &Value) {
        if let Some((_, sender)) = id.as_u64().and_then(|id| lock(&self.questions).remove(&id)) {
            let _ = sender.send(result == true);
        }
    }

    /// Each then counts as answered with no.
    pub(super) fn withdraw_questions(&self, sandbox: SandboxId) {
        lock(&self.questions).retain(|_, (owner, _)| *owner != sandbox);
    }
}

/// Passes notices on to the client.
pub(super) struct Notices(pub(super) Arc<Client>, pub(super) Option<SandboxId>);

impl Observer for Notices {
    fn notice(&self, text: &str) {
        self.0.notice(self.1, text);
    }
}
