//! A folder over HTTP on loopback, which is all that a package client needs of a registry.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, thread};

/// Serves `root` until this process ends, and gives the port.
pub(super) fn start(root: PathBuf) -> io::Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let root = root.clone();
            thread::spawn(move || serve(&client, &root));
        }
    });
    Ok(port)
}

fn serve(mut client: &TcpStream, root: &Path) -> io::Result<()> {
    client.set_nodelay(true)?;
    let mut lines = BufReader::new(client).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        lines.find(String::is_empty);
        let target = request.split(' ').nth(1).unwrap_or_default().trim_start_matches('/');
        let (file, kind) = match target.ends_with('/') {
            true => (root.join(target).join("index.html"), "text/html"),
            false => (root.join(target), "application/octet-stream"),
        };
        let (status, body) = match (!target.contains("..")).then(|| fs::read(file)) {
            Some(Ok(body)) => ("200 OK", body),
            _ => ("404 Not Found", Vec::new()),
        };
        let length = body.len();
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\n\r\n"
        );
        client.write_all(&[head.as_bytes(), &body].concat())?;
    }
    Ok(())
}
