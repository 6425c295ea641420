//! An OTLP collector on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::Value;

pub(crate) struct Collector {
    pub(crate) url: String,
    requests: Receiver<Request>,
}

pub(crate) struct Request {
    /// The request line and the headers, in lower case.
    pub(crate) head: String,
    pub(crate) body: Vec<u8>,
}

impl Collector {
    /// It answers with `status`; without one, it keeps each connection open and says nothing.
    pub(crate) fn start(status: Option<u16>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = mpsc::channel();
        std::thread::spawn(move || {
            let mut held = Vec::new();
            for stream in listener.incoming() {
                let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
                while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).unwrap() > 0 {}
                let head = head.to_lowercase();
                let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
                let mut body = vec![0; length.unwrap().parse().unwrap()];
                stream.read_exact(&mut body).unwrap();
                let _ = sender.send(Request { head, body });
                if let Some(status) = status {
                    let _ = write!(
                        stream.get_mut(),
                        "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n"
                    );
                }
                held.push(stream);
            }
        });
        Self { url, requests }
    }

    #[track_caller]
    pub(crate) fn request(&self) -> Request {
        self.requests.recv_timeout(std::time::Duration::from_secs(60)).expect("a request")
    }

    /// The spans of JSON requests, up to the one that ends the run.
    pub(crate) fn spans(&self) -> Vec<Value> {
        let mut spans: Vec<Value> = Vec::new();
        while !spans.iter().any(|span| span["name"].as_str().unwrap().starts_with("sbx ")) {
            let body: Value = serde_json::from_slice(&self.request().body).unwrap();
            spans.extend(
                body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone(),
            );
        }
        spans
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.requests.try_recv().is_err()
    }
}

/// The values at `path` in a protobuf message. A varint is given as its own bytes.
pub(crate) fn fields<'m>(mut message: &'m [u8], path: &[usize]) -> Vec<&'m [u8]> {
    let Some((&wanted, deeper)) = path.split_first() else { return vec![message] };
    let width = |bytes: &[u8]| bytes.iter().position(|byte| *byte < 0x80).unwrap() + 1;
    let varint = |bytes: &mut &[u8]| {
        let digits = bytes.split_off(..width(bytes)).unwrap();
        digits.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f))
    };
    let mut found = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message);
        let length = match tag & 7 {
            0 => width(message),
            1 => 8,
            2 => varint(&mut message),
            5 => 4,
            other => panic!("wire type {other}"),
        };
        let value = message.split_off(..length).unwrap();
        if tag >> 3 == wanted {
            found.extend(fields(value, deeper));
        }
    }
    found
}
