use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::time::Duration;

use socket2::SockRef;

use crate::host::{denials, on_host, proxy};
use crate::sandbox::Sandbox;
use crate::servers::{Https, bind, echo, exchange, http};

#[test]
fn clients_that_know_no_proxy_reach_an_allowed_name() {
    on_host(&["curl", "node", "openssl"], || {
        let _server = Https::start();
        http(bind("203.0.113.9:80"), "plain");
        http(bind("127.0.0.1:8080"), "pinned");
        for nftables in [true, false] {
            let sandbox = Sandbox::new();
            let flags = "--allow-host a.test --allow-host db:8080 --add-host db:127.0.0.1";
            let proxy = sandbox.start_with(proxy(flags), nftables).unwrap();
            let urls = "http://A.test. https://a.test http://db:8080";
            assert_eq!(
                sandbox.run(&format!("curl -sS --cacert cert.pem {urls}")),
                "plainsecurepinned"
            );
            let fetch = "fetch('https://a.test').then(r => r.text()).then(console.log)";
            assert_eq!(
                sandbox.run(&format!("NODE_EXTRA_CA_CERTS=cert.pem node -e \"{fetch}\"")),
                "secure"
            );
            let python = r"
found = socket.getaddrinfo('a.test', 443, socket.AF_INET, flags=socket.AI_ADDRCONFIG)
context = ssl.create_default_context(cafile='cert.pem')
tls = context.wrap_socket(socket.create_connection(found[0][4]), server_hostname='a.test')
tls.send(b'GET / HTTP/1.0\r\n\r\n')
print(tls.recv(99)[-6:].decode())";
            assert_eq!(sandbox.python(python), "secure");
            assert_eq!(proxy.finish(), Default::default());
        }
    });
}

#[test]
fn each_denial_is_told_once_with_its_flag() {
    on_host(&["curl"], || {
        for address in ["203.0.113.9:80", "203.0.113.9:8080", "127.0.0.1:80"] {
            http(bind(address), "reached");
        }
        let (sandbox, (sender, told)) = (Sandbox::new(), mpsc::channel());
        let builder = proxy("--allow-host *.a.test --deny-host no.a.test");
        let proxy =
            sandbox.start(builder.on_denial(move |d| sender.send(d.clone()).unwrap())).unwrap();
        let urls =
            "b.test b.test:8080 x.a.test:8080 no.a.test private.a.test 203.0.113.9 localhost";
        assert_eq!(
            sandbox.run(&format!("curl -s {urls} {urls}; getent hosts c.test >/dev/null")),
            ""
        );
        assert_eq!(
            sandbox.connect("203.0.113.9:80").unwrap_err().kind(),
            ErrorKind::ConnectionRefused
        );
        let summary = proxy.finish();
        let expected = [
            "connect 203.0.113.9:80 --allow-host 203.0.113.9",
            "connect b.test:80 --allow-host b.test",
            "connect b.test:8080 --allow-host b.test:8080",
            "connect private.a.test:80 --add-host private.a.test:127.0.0.1",
            "connect x.a.test:8080 --allow-host x.a.test:8080",
            "resolve c.test --allow-host c.test",
            "resolve no.a.test remove --deny-host no.a.test",
        ];
        assert_eq!(denials(&summary), expected);
        assert_eq!(told.try_iter().count(), expected.len());
    });
}

#[test]
fn without_nftables_a_denied_name_does_not_resolve() {
    on_host(&["curl"], || {
        let sandbox = Sandbox::new();
        let proxy = sandbox.start_with(proxy("--allow-host a.test"), false).unwrap();
        assert_eq!(sandbox.run("curl -s b.test; echo $?; curl -s a.test:81; echo $?"), "6\n7");
        assert_eq!(denials(&proxy.finish()), ["resolve b.test --allow-host b.test"]);
    });
}

#[test]
fn the_list_of_denials_is_bounded() {
    on_host(&[], || {
        let sandbox = Sandbox::new();
        let proxy = sandbox.start(proxy("--allow-host a.test")).unwrap();
        for port in 1..1000 {
            sandbox.connect(&format!("203.0.113.9:{port}")).unwrap_err();
        }
        let summary = proxy.finish();
        assert_eq!((summary.denials().len(), summary.is_truncated()), (256, true));
    });
}

#[test]
fn a_hello_for_another_name_is_denied() {
    on_host(&["curl", "openssl"], || {
        let (_server, sandbox) = (Https::start(), Sandbox::new());
        let proxy = sandbox.start(proxy("--allow-host a.test")).unwrap();
        let curl = |name| {
            sandbox.run(&format!("curl -s --cacert cert.pem --connect-to ::a.test: https://{name}"))
        };
        assert_eq!((curl("a.test"), curl("b.test")), ("secure".into(), "".into()));
        assert_eq!(denials(&proxy.finish()), ["connect b.test:443 --allow-host b.test"]);
    });
}

#[test]
fn a_failure_to_read_the_hello_ends_the_connection() {
    on_host(&[], || {
        let (listener, sandbox) = (bind("203.0.113.9:443"), Sandbox::new());
        let _proxy = sandbox.start(proxy("--allow-host 203.0.113.9")).unwrap();
        let client = sandbox.connect("203.0.113.9:443").unwrap();
        let (server, _) = listener.accept().unwrap();
        SockRef::from(&client).set_linger(Some(Duration::ZERO)).unwrap();
        drop(client);
        assert_eq!(io::read_to_string(server).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn allowed_addresses_can_be_dialled() {
    on_host(&[], || {
        let addresses =
            ["203.0.113.9:5432", "[2001:db8::9]:5432", "127.0.0.1:5432", "203.0.113.9:443"];
        addresses.iter().for_each(|address| echo(bind(address)));
        echo(bind("203.0.113.9:5433"));
        for nftables in [true, false] {
            let sandbox = Sandbox::new();
            let flags = addresses.map(|address| format!("--allow-host {address}")).join(" ");
            let _proxy = sandbox.start_with(proxy(&flags), nftables).unwrap();
            for address in addresses {
                assert_eq!(
                    exchange(sandbox.connect(address).unwrap(), "hi").unwrap(),
                    "hi",
                    "{address}"
                );
            }
            sandbox.connect("203.0.113.9:5433").unwrap_err();
        }
    });
}

#[test]
fn servers_inside_keep_their_ports() {
    on_host(&["curl"], || {
        http(bind("203.0.113.9:80"), "outside ");
        for (address, nftables) in
            [("0.0.0.0:80", true), ("[::]:80", true), ("127.0.0.1:80", false)]
        {
            let sandbox = Sandbox::new();
            let _proxy = sandbox.start_with(proxy("--allow-host a.test"), nftables).unwrap();
            assert_eq!(sandbox.run("curl -sS a.test"), "outside");
            http(sandbox.listen(address).unwrap(), "inside");
            assert_eq!(sandbox.run("curl -sS a.test 127.0.0.1"), "outside inside");
        }
    });
}

#[test]
fn an_unreachable_host_is_a_failure_and_no_denial() {
    on_host(&["curl"], || {
        let sandbox = Sandbox::new();
        let proxy = sandbox.start(proxy("--allow-host a.test")).unwrap();
        sandbox.run("curl -s a.test a.test");
        let summary = proxy.finish();
        assert_eq!((summary.denials().len(), summary.failures().len()), (0, 1));
        assert!(summary.failures()[0].message().starts_with("a.test:80 is allowed but"));
    });
}
