//! The landlock engine's network is as open as its rating says, and no more.

use crate::world::{ALL, WEB, each};

const ATTEMPTS: &str = r#"
from socket import *
def attempt(name, action):
    try:
        action()
        print(name)
    except OSError:
        pass
group = inet_aton("239.0.0.1") + inet_aton("127.0.0.1")
attempt("connect", lambda: socket().connect(("127.0.0.1", 80)))
attempt("fast-open", lambda: socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", 80)))
attempt("fast-open", lambda: socket().sendmsg([b"x"], [], MSG_FASTOPEN, ("127.0.0.1", 80)))
attempt("udp", lambda: socket(type=SOCK_DGRAM).sendto(b"x", ("127.0.0.1", 80)))
attempt("multicast", lambda: socket(type=SOCK_DGRAM).setsockopt(IPPROTO_IP, IP_ADD_MEMBERSHIP, group))
attempt("ip-options", lambda: socket().setsockopt(IPPROTO_IP, IP_OPTIONS, bytes([1] * 4)))
attempt("multipath", lambda: socket(proto=262))
attempt("other-device", lambda: socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b""))
attempt("other-address", lambda: socket().connect(("127.0.0.2", 8080)))
attempt("serve", lambda: create_server(("127.0.0.1", 3001)))
attempt("serve-unbound", lambda: socket().listen())
attempt("serve-published", lambda: create_server(("127.0.0.1", 3000)))"#;

#[test]
fn only_the_rated_gap_is_open_and_strict_closes_it() {
    each(&["landlock"], &[], |world| {
        let flags = format!("--json {WEB} --host-port 8080 -p 3000");
        let ran = world.python(&flags, ATTEMPTS).exits(0);
        assert_eq!(ran.json()["stdout"], "serve\nserve-unbound\nserve-published\n");
        let gap = "programs on this machine can connect to a server inside";
        assert_eq!(ran.json()["enforcement"]["network"]["gap"], gap);
        assert_eq!(ran.stderr, "");

        let others =
            ["file_read", "file_write", "protected_paths", "processes", "cleanup", "timeout"];
        let strict = format!("{flags} --strict --waive {}", others.join(" --waive "));
        let result = world.python(&strict, ATTEMPTS).exits(0).json();
        assert_eq!(result["stdout"], "serve-published\n");
        assert_eq!(result["enforcement"]["network"]["level"], "enforced");
    });
}

/// Joins a second network to the world's, and dials from there while its arguments run.
const NEIGHBOUR: &str = r#"
import socket, subprocess, sys
def sh(script): subprocess.check_call(["sh", "-ec", script])
far = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
far.stdout.readline()
there = f"nsenter --net=/proc/{far.pid}/ns/net"
sh(f"""ip link add near type veth peer name far netns {far.pid}
    ip address add 192.0.2.1/24 dev near; ip address add fe80::1/64 dev near nodad; ip link set near up
    {there} ip address add 192.0.2.2/24 dev far; {there} ip link set far up""")
inside = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
print(inside.stdout.readline().decode(), end="", flush=True)
for port in [8080, 3000]:
    sh(f"{there} bash -c ': > /dev/tcp/192.0.2.1/{port}' 2>/dev/null && echo reached || echo refused")
inside.communicate()"#;

#[test]
fn another_machine_cannot_reach_a_server_inside() {
    const PROGRAM: &str = r#"
from socket import *
everywhere = create_server(("0.0.0.0", 3000))
link_local = socket(AF_INET6); link_local.bind(("fe80::1", 0, 0, if_nametoindex("near")))
try: link_local.listen()
except PermissionError: print("loopback only", flush=True)
open(0).read()"#;
    each(&["landlock"], &["ip", "nsenter"], |world| {
        // Only root keeps the capabilities to make a device.
        if world.scene.who == sbx_testkit::Who::Root {
            world.scene.file("home/project/neighbour.py", NEIGHBOUR);
            world.scene.file("home/project/inside.py", PROGRAM);
            let script = "python3 neighbour.py $BIN run --engine landlock python3 inside.py";
            assert_eq!(world.script(script).ok(), "loopback only\nreached\nrefused");
        } else if sbx_testkit::Who::all().len() == 1 {
            sbx_testkit::skip_privileged("root");
        }
    });
}

#[test]
fn a_refused_connection_is_reported_with_its_remedy() {
    const PROGRAM: &str = r#"
import socket
for address in [("localhost", 8080), ("127.0.0.1", 8081), ("192.0.2.1", 443), ("192.0.2.2", 443)] * 2:
    try: socket.create_connection(address)
    except OSError as error: print(error)
raise SystemExit("connection refused: localhost 8080")"#;
    each(&["landlock"], &[], |world| {
        let result = world.python("--json --allow-host 192.0.2.2", PROGRAM).fails().json();
        let hints: Vec<_> =
            result["denials"].as_array().unwrap().iter().map(|it| &it["hint"]).collect();
        let by_proxy = "make the client use the proxy in HTTPS_PROXY or SOCKS_PROXY";
        assert_eq!(hints, ["--host-port 8080", "--allow-host 192.0.2.1", by_proxy]);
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

#[test]
fn the_flags_work_through_the_broker_at_abi_1() {
    const INSIDE: &str = r#"curl -fsS --cacert ca.pem https://web.test/hello http://localhost:8080/hello
        curl -fs --noproxy '*' http://127.0.0.2:8080/hello || echo closed
        python3 -c 'import socket; socket.create_server(("127.0.0.1", 3000)).accept()[0].send(b"inside")'"#;
    each(ALL, &["cc"], |world| {
        world.scene.file("outside/abi.c", include_str!("../conformance/abi.c"));
        world.scene.file("home/project/inside.sh", INSIDE);
        // The other engines have a broker only then.
        let strict = if world.engine == "landlock" { "" } else { "--strict" };
        let script = format!(
            "cc -shared -fPIC -o $OUTSIDE/abi.so $OUTSIDE/abi.c
            LD_PRELOAD=$OUTSIDE/abi.so SBX_TEST_ABI=1 run {strict} {WEB} --host-port 8080 -p 4000:3000 bash -e inside.sh &
            until cat 2>&- </dev/tcp/127.0.0.1/4000 | grep inside; do kill -0 $!; sleep 0.05; done; wait $!"
        );
        assert_eq!(world.script(&script).ok(), "hello\nhello\nclosed\ninside");
    });
}
