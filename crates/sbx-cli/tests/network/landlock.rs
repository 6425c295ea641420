//! The landlock engine's network is as open as its rating says, and no more.

use crate::world::{WEB, each};

const ATTEMPTS: &str = r#"
from socket import *
def attempt(name, action):
    try:
        action()
        print(name)
    except OSError:
        pass
attempt("connect", lambda: socket().connect(("127.0.0.1", 80)))
attempt("fast-open", lambda: socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", 80)))
attempt("fast-open", lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, ("127.0.0.1", 80)))
attempt("udp", lambda: socket(type=SOCK_DGRAM))
attempt("multipath", lambda: socket(proto=262))
attempt("bind", lambda: socket().bind(("127.0.0.1", 3001)))
attempt("other-address", lambda: socket().connect(("127.0.0.2", 8080)))
attempt("bind-everywhere", lambda: socket().bind(("0.0.0.0", 3000)))
attempt("listen-unbound", lambda: socket().listen())"#;

#[test]
fn only_the_rated_gaps_are_open() {
    each(&["landlock"], &[], |world| {
        assert_eq!(world.python("", ATTEMPTS).ok(), "");

        let flags = format!("--json {WEB} --host-port 8080 -p 3000");
        let result = world.python(&flags, ATTEMPTS).exits(0).says("network is partial").json();
        let gap = result["enforcement"]["network"]["gap"].as_str().unwrap();
        let open: Vec<_> = result["stdout"].as_str().unwrap().lines().collect();
        assert!(open.contains(&"other-address"), "{open:?}");
        for name in open {
            let words = match name {
                "other-address" => "on every address",
                "bind-everywhere" | "listen-unbound" => "from other machines",
                _ => panic!("{name} is open"),
            };
            assert!(gap.contains(words), "{name} is not in {gap:?}");
        }
        world.script(&format!("run --strict {WEB} true")).refuses(&["network"]);
    });
}

#[test]
fn socks_works_and_the_proxy_wants_its_password() {
    each(&["landlock"], &[], |world| {
        let script = r#"curl -fsS -x "$SOCKS_PROXY" --cacert ca.pem https://web.test/hello
            curl -so /dev/null -w '%{http_code}' -x "${HTTP_PROXY#*@}" http://web.test/hello"#;
        assert_eq!(world.run(WEB, script).ok(), "hello\n407");
    });
}
