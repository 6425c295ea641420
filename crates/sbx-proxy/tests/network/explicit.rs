use sbx_proxy::Endpoint;

use crate::host::{denials, on_host, printed, proxy, shell};
use crate::servers::{Https, bind, http};

pub(crate) fn run(endpoint: &Endpoint, script: &str) -> String {
    printed(&shell(script).envs(endpoint.variables()).output().unwrap())
}

#[test]
fn http_connect_and_socks_obey_the_list() {
    on_host(&["curl", "openssl"], || {
        let _server = Https::start();
        http(bind("203.0.113.9:80"), "plain");
        let (proxy, endpoint) = proxy("--allow-host a.test").start_explicit().unwrap();
        let curl =
            |arguments: &str| run(&endpoint, &format!("curl -sf --cacert cert.pem {arguments}"));
        for way in ["", "--proxytunnel", "--proxy-anyauth", "--proxy $SOCKS_PROXY"] {
            assert_eq!(
                curl(&format!("{way} a.test https://a.test a.test")),
                "plainsecureplain",
                "{way}"
            );
            assert_eq!(curl(&format!("{way} b.test 203.0.113.9")), "", "{way}");
            assert_eq!(curl(&format!("{way} --connect-to ::a.test: https://b.test")), "", "{way}");
        }
        let python =
            "import urllib.request as r; print(r.urlopen('https://a.test').read().decode())";
        assert_eq!(
            run(&endpoint, &format!("SSL_CERT_FILE=cert.pem python3 -c \"{python}\"")),
            "secure"
        );
        assert_eq!(
            run(&endpoint, "curl -s b.test"),
            "sbx: denied a connection to b.test:80 (no rule allows it); \
             to allow it, add --allow-host b.test"
        );
        let expected = [
            "connect 203.0.113.9:80 --allow-host 203.0.113.9",
            "connect b.test:443 --allow-host b.test",
            "connect b.test:80 --allow-host b.test",
        ];
        assert_eq!(denials(&proxy.finish()), expected);
    });
}

#[test]
fn it_is_useless_without_the_credential() {
    on_host(&["curl"], || {
        http(bind("203.0.113.9:80"), "plain");
        let (_, other_run) = proxy("").start_explicit().unwrap();
        let (proxy, endpoint) = proxy("--allow-host a.test").start_explicit().unwrap();
        let others = run(&other_run, "echo $HTTP_PROXY | grep -o 'sbx:.*@'");
        for way in ["-x http", "-p -x http", "-x socks5h"] {
            for login in ["", "sbx:@", &others] {
                let curl =
                    format!("curl -sf {way}://{login}127.0.0.1:{} a.test b.test", endpoint.port());
                assert_eq!(run(&endpoint, &curl), "", "{curl}");
            }
        }
        assert_eq!(run(&endpoint, "curl -sf a.test"), "plain");
        assert_eq!(proxy.finish(), Default::default());
    });
}

#[test]
fn the_hosts_loopback_needs_a_flag() {
    on_host(&["curl"], || {
        http(bind("127.0.0.1:3000"), "local");
        http(bind("127.0.0.1:3001"), "local");
        let (proxy, endpoint) = proxy("--host-port 3000").start_explicit().unwrap();
        assert_eq!(run(&endpoint, "curl -sf --noproxy '' localhost:3000 localhost:3001"), "local");
        assert_eq!(denials(&proxy.finish()), ["connect localhost:3001 --host-port 3001"]);
    });
}
