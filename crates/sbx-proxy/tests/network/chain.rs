use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, Receiver};

use sbx_proxy::{Builder, Upstream};

use crate::host::{on_host, proxy};
use crate::sandbox::Sandbox;
use crate::servers::{bind, http, read_head, serve};

const LOGIN: &str = "Proxy-Authorization: Basic dTpwQHNz\r\n"; // u:p@ss

/// A proxy that answers for every host itself, and yields all it was sent on each connection.
fn upstream(flags: &str, login: &str) -> (Builder, Receiver<String>) {
    let (sender, received) = mpsc::channel();
    serve(bind("127.0.0.1:3128"), move |mut client: TcpStream| {
        let head = read_head(&client);
        if !head.contains(LOGIN) {
            return client.write_all(b"HTTP/1.1 407 No\r\n\r\n").unwrap();
        }
        if head.starts_with("CONNECT") {
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            read_head(&client);
        }
        client.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nchained ").unwrap();
        sender.send(head + &io::read_to_string(client).unwrap()).unwrap();
    });
    let url = format!("http://{login}@localhost:3128");
    let upstream = Upstream::default().http_proxy(&url).unwrap().https_proxy(&url).unwrap();
    (proxy(flags).upstream(upstream.no_proxy("x.a.test")), received)
}

#[test]
fn allowed_connections_go_through_the_hosts_proxy() {
    on_host(&["curl"], || {
        http(bind("203.0.113.9:80"), "direct");
        let (builder, received) = upstream("--allow-host *.a.test", "u:p%40ss");
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(builder).unwrap();
        assert_eq!(sandbox.run("curl -s far.a.test:443"), "chained");
        assert!(received.recv().unwrap().starts_with("CONNECT far.a.test:443 HTTP/1.1\r\n"));
        assert_eq!(sandbox.run("curl -s -d body far.a.test/x b.test x.a.test"), "chained direct");
        let request = received.recv().unwrap();
        assert!(request.starts_with("POST http://far.a.test/x HTTP/1.1\r\n"), "{request}");
        assert!(request.ends_with("\r\n\r\nbody") && received.try_recv().is_err());
    });
}

#[test]
fn only_the_checked_request_reaches_the_hosts_proxy() {
    on_host(&[], || {
        let (builder, received) = upstream("--allow-host a.test", "u:p%40ss");
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(builder).unwrap();
        let python = r"
client = socket.create_connection(('a.test', 80))
client.send(b'GET http://b.test/1 HTTP/1.1\r\nHost: b.test\r\n\r\nGET http://b.test/2 HTTP/1.1\r\n\r\n')
print(client.recv(99)[-8:].decode())";
        assert_eq!(sandbox.python(python), "chained");
        let only = format!(
            "GET http://a.test/1 HTTP/1.1\r\nHost: a.test\r\n{LOGIN}Connection: close\r\n\r\n"
        );
        assert_eq!(received.recv().unwrap(), only);
    });
}

#[test]
fn a_request_for_an_echo_carries_no_password() {
    on_host(&["curl"], || {
        serve(bind("127.0.0.1:3128"), |mut client| {
            let head = read_head(&client);
            write!(client, "HTTP/1.0 200 OK\r\n\r\n{head}").unwrap();
        });
        let upstream = Upstream::default().http_proxy("u:p%40ss@localhost:3128").unwrap();
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(proxy("--allow-host a.test").upstream(upstream)).unwrap();
        let echo = sandbox.run("curl -s -X TRACE -H 'Max-Forwards: 0' a.test");
        assert!(echo.starts_with("TRACE http://a.test/") && !echo.contains(LOGIN), "{echo}");
    });
}

#[test]
fn a_refusal_upstream_is_explained_without_the_password() {
    on_host(&["curl"], || {
        let (proxy, endpoint) =
            upstream("--allow-host a.test", "u:hunter2").0.start_explicit().unwrap();
        let seen = crate::explicit::run(&endpoint, "env; curl -sv https://a.test");
        let failure = proxy.finish().failures()[0].to_string();
        assert!(seen.contains("502") && failure.contains("status 407"), "{seen}{failure}");
        assert!(!(seen + &failure).contains("hunter2"));
    });
}
