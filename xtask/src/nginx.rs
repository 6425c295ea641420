//! An HTTPS server on loopback, for the name `server.test`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use sbx_testkit::{Background, find_program, wait_until};

use crate::workspace;

const CERTIFICATE: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=server.test -addext subjectAltName=DNS:server.test -keyout key.pem -out server.pem";

/// Serves the folder `root`, with further `directives`, and gives the port. The certificate to trust
/// is `server.pem` in there.
pub(crate) fn serve(root: &Path, directives: &str) -> Result<(Background, u16)> {
    let mut nginx = Command::new(find_program("nginx").context("nginx is not installed")?);
    let mut openssl = Command::new("openssl");
    openssl.args(CERTIFICATE.split_whitespace()).current_dir(root);
    workspace::run(openssl.stderr(std::process::Stdio::null()))?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path .;"));
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; keepalive_requests 1000000; {} server {{
            listen 127.0.0.1:{port} ssl http2; root .; ssl_certificate server.pem; ssl_certificate_key key.pem;
            {directives}
        }} }}",
        folders.concat()
    );
    fs::write(root.join("nginx.conf"), settings)?;
    let server =
        Background::start(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(root));
    wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    Ok((server, port))
}
