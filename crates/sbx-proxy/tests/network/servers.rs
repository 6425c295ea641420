//! Servers on the stand-in host.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::thread;

use crate::host::shell;

pub(crate) fn serve(listener: TcpListener, each: impl Fn(TcpStream) + Clone + Send + 'static) {
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let each = each.clone();
            thread::spawn(move || each(client));
        }
    });
}

pub(crate) fn bind(address: &str) -> TcpListener {
    TcpListener::bind(address).unwrap()
}

pub(crate) fn echo(listener: TcpListener) {
    serve(listener, |client| drop(io::copy(&mut &client, &mut &client)));
}

/// Answers every HTTP request with `text`.
pub(crate) fn http(listener: TcpListener, text: &'static str) {
    serve(listener, move |mut client| {
        read_head(&client);
        let _ = write!(client, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{text}", text.len());
    });
}

pub(crate) fn read_head(mut stream: &TcpStream) -> String {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && stream.read_exact(&mut byte).is_ok() {
        head.extend(byte);
    }
    String::from_utf8(head).unwrap()
}

/// Sends `text`, half-closes, and reads to the end.
pub(crate) fn exchange(mut stream: TcpStream, text: &str) -> io::Result<String> {
    stream.write_all(text.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    io::read_to_string(stream)
}

/// Answers `secure` on 203.0.113.9:443, with a certificate for a.test and b.test in `cert.pem`.
pub(crate) struct Https(Child);

impl Https {
    pub(crate) fn start() -> Self {
        let script = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
              -subj /CN=test -addext subjectAltName=DNS:a.test,DNS:b.test \
              -keyout key.pem -out cert.pem 2>/dev/null && exec python3 -uc \"$0\"";
        let program = r"
import socket, ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('cert.pem', 'key.pem')
listener = socket.create_server(('203.0.113.9', 443))
print('ready')
while True:
    try:
        with context.wrap_socket(listener.accept()[0], server_side=True) as client:
            client.recv(65536)
            client.sendall(b'HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\nsecure')
    except OSError:
        pass
";
        let mut child = shell(script).arg(program).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let server = Self(child);
        assert_eq!(ready.unwrap().unwrap(), "ready");
        server
    }
}

impl Drop for Https {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
