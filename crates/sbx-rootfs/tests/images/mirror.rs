//! An Alpine mirror on loopback, which also answers as a proxy for itself.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use sbx_rootfs::{Recipe, Tier};
use sha2::{Digest, Sha256};

use crate::tarball::Tarball;

pub(crate) const FOLDER: &str = "/alpine/latest-stable/releases/x86_64";
pub(crate) const FILE: &str = "alpine-minirootfs-3.24.2-x86_64.tar.gz";

/// How one request for the tarball goes wrong.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    Status(u16),
    Cut,
    CutWithoutLength,
    Stall,
    Altered,
    Longer,
}

#[derive(Default)]
struct State {
    files: HashMap<String, Vec<u8>>,
    faults: VecDeque<Fault>,
    requests: Vec<String>,
}

pub(crate) struct Mirror {
    pub(crate) origin: String,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    pub(crate) fn new() -> Self {
        Self::serving(&Tarball::alpine(&[7; 200_000]).gzip())
    }

    pub(crate) fn serving(tarball: &[u8]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let mirror = Self { origin, state: Arc::default() };
        mirror.put(&format!("{FOLDER}/latest-releases.yaml"), index(tarball).as_bytes());
        mirror.put(&format!("{FOLDER}/{FILE}"), tarball);
        let state = mirror.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        mirror
    }

    pub(crate) fn put(&self, path: &str, content: &[u8]) {
        self.state.lock().unwrap().files.insert(path.to_owned(), content.to_vec());
    }

    pub(crate) fn fail(&self, faults: &[Fault]) {
        self.state.lock().unwrap().faults = faults.iter().copied().collect();
    }

    /// How many requests held `text`.
    pub(crate) fn requests(&self, text: &str) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|head| head.contains(text)).count()
    }

    pub(crate) fn recipe(&self) -> Recipe {
        recipe(&self.origin)
    }
}

pub(crate) fn recipe(origin: &str) -> Recipe {
    let recipe = Recipe::alpine().mirror(format!("{origin}/alpine/")).machine("x86_64");
    recipe.tier(Tier::Bare).proxy_variables([]).retries(0)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub(crate) fn index(tarball: &[u8]) -> String {
    let (size, sha256) = (tarball.len(), sha256(tarball));
    format!(
        "---\n-\n  title: \"Netboot\"\n  desc: |\n    flavor: alpine-minirootfs\n\n  \
         flavor: alpine-netboot\n  file: alpine-netboot-3.24.2-x86_64.tar.gz\n\
         -\n  title: \"Mini root filesystem\"\n  desc: |\n    Small.\n  branch: v3.24\n  \
         arch: x86_64\n  version: 3.24.2\n  flavor: alpine-minirootfs\n  file: {FILE}\n  \
         time: 17:32:03\n  size: {size}\n  sha256: {sha256}\n"
    )
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    state.lock().unwrap().requests.push(head.clone());
    if head.starts_with("CONNECT") {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        return answer(stream, state);
    }
    let target = head.split(' ').nth(1).unwrap_or_default();
    let path = &target[target.find("/alpine/").unwrap_or(0)..];
    let (file, fault) = {
        let mut state = state.lock().unwrap();
        let fault = path.ends_with(".gz").then(|| state.faults.pop_front()).flatten();
        (state.files.get(path).cloned(), fault)
    };
    let mut status = if file.is_some() { 200 } else { 404 };
    let mut body = file.unwrap_or_default();
    let mut length = format!("Content-Length: {}\r\n", body.len());
    match fault {
        Some(Fault::Status(code)) => status = code,
        Some(Fault::Cut | Fault::CutWithoutLength | Fault::Stall) => body.truncate(body.len() / 2),
        Some(Fault::Altered) => body[100] ^= 1,
        Some(Fault::Longer) => body.push(0),
        None => {}
    }
    if matches!(fault, Some(Fault::CutWithoutLength | Fault::Longer)) {
        length.clear();
    }
    write!(stream, "HTTP/1.1 {status} X\r\n{length}Connection: close\r\n\r\n")?;
    stream.write_all(&body)?;
    if matches!(fault, Some(Fault::Stall)) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
