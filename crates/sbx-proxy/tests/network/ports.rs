use std::net::TcpStream;

use crate::host::{on_host, proxy};
use crate::sandbox::Sandbox;
use crate::servers::{bind, echo, exchange};

fn ask(address: &str) -> std::io::Result<String> {
    exchange(TcpStream::connect(address)?, "hi")
}

#[test]
fn a_published_port_is_on_the_hosts_loopback_until_the_end() {
    on_host(&[], || {
        let sandbox = Sandbox::new();
        let proxy = sandbox.start(proxy("--publish 8080:3000 --publish 5173")).unwrap();
        ask("127.0.0.1:8080").unwrap_err();
        echo(sandbox.listen("0.0.0.0:3000").unwrap());
        echo(sandbox.listen("[::1]:5173").unwrap());
        for address in ["127.0.0.1:8080", "[::1]:8080", "127.0.0.1:5173"] {
            assert_eq!(ask(address).unwrap(), "hi");
        }
        TcpStream::connect("203.0.113.9:8080").unwrap_err();
        drop(proxy);
        TcpStream::connect("127.0.0.1:8080").unwrap_err();
    });
}

#[test]
fn a_port_that_cannot_be_published_is_an_error_at_start() {
    on_host(&[], || {
        let (sandbox, _taken) = (Sandbox::new(), bind("127.0.0.1:8080"));
        let error = |flags| sandbox.start(proxy(flags)).unwrap_err().to_string();
        assert_eq!(
            error("--publish 8080:3000"),
            "cannot publish on port 8080 of the host: it is in use; \
             choose another with --publish HOST_PORT:3000"
        );
        assert!(error("--publish 3000 --host-port 3000").contains("also leads to the host"));
    });
}

#[test]
fn a_host_port_opens_that_port_alone() {
    on_host(&[], || {
        ["127.0.0.1:5432", "[::1]:6379", "127.0.0.1:5433"].map(bind).into_iter().for_each(echo);
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(proxy("--host-port 5432 --host-port 6379")).unwrap();
        for address in ["127.0.0.1:5432", "[::1]:5432", "127.0.0.1:6379"] {
            assert_eq!(exchange(sandbox.connect(address).unwrap(), "hi").unwrap(), "hi");
        }
        sandbox.connect("127.0.0.1:5433").unwrap_err();
    });
}

#[test]
fn an_explicit_proxy_publishes_under_another_number() {
    on_host(&[], || {
        let _proxy = proxy("--publish 8080:3000 --publish 3000").start_explicit().unwrap();
        echo(bind("127.0.0.1:3000"));
        assert_eq!(ask("127.0.0.1:8080").unwrap(), "hi");
    });
}
