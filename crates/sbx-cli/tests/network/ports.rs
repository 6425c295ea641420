//! `--publish`, `--host-port`, and servers inside.

use crate::world::{ALL, TRANSPARENT, each};

const SERVE_ONCE: &str = r#"
import socket
client, _ = socket.create_server(("127.0.0.1", 3000)).accept()
client.recv(1000)
client.sendall(b"HTTP/1.0 200 -\r\n\r\ninside\n")"#;

#[test]
fn a_published_server_is_reached_from_the_host() {
    each(ALL, &[], |world| {
        world.scene.file("home/project/serve.py", SERVE_ONCE);
        for (mapping, port) in [("3000", 3000), ("4000:3000", 4000)] {
            let script = format!(
                "run -p {mapping} python3 serve.py &
                until curl -fs http://localhost:{port}; do kill -0 $!; sleep 0.05; done; wait $!"
            );
            assert_eq!(world.script(&script).ok(), "inside");
        }
    });
}

#[test]
fn a_port_that_is_taken_is_refused_before_the_command() {
    each(ALL, &[], |world| {
        for mapping in ["8080", "8080:3000"] {
            let ran = world.script(&format!("run -p {mapping} echo ran"));
            assert_eq!(ran.refuses(&["8080", "in use", "--publish"]).stdout, "");
        }
    });
}

#[test]
fn only_the_named_host_port_is_reached() {
    each(ALL, &[], |world| {
        let script = "for host in localhost:8080 127.0.0.1:8080 localhost:80; do
            curl -fs http://$host/hello || echo closed; done";
        assert_eq!(world.run("--host-port 8080", script).ok(), "hello\nhello\nclosed");
    });
}

#[test]
fn a_server_inside_can_use_an_allowed_port() {
    each(TRANSPARENT, &[], |world| {
        let program = r#"
import socket
def fetch():
    server = socket.create_connection(("web.test", 8080), 30)
    server.sendall(b"GET /hello HTTP/1.0\r\n\r\n")
    print(server.makefile().read().split()[-1])
fetch()
own = socket.create_server(("0.0.0.0", 8080))
socket.create_connection(("localhost", 8080)).sendall(b"own")
print(own.accept()[0].recv(3).decode())
fetch()"#;
        let flags = "--allow-host web.test:8080 --add-host web.test:127.0.0.1";
        assert_eq!(world.python(flags, program).ok(), "hello\nown\nhello");
    });
}
