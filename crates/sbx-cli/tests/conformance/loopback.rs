//! The landlock engine's loopback, which is the host's with only the command's own servers on it.

use std::io::ErrorKind::WouldBlock;
use std::net::TcpListener;

use crate::abi::{LANDLOCK, NEWEST, on_abis, python};
use crate::case::Need::Distinct;

#[test]
fn a_test_reaches_its_own_server_on_a_free_port() {
    const PROGRAM: &str = r#"
import asyncio, select
def exchange(own, host):
    client = create_connection((host, own.getsockname()[1])); client.send(b"x"); client.close()
    accepted = own.accept()[0]
    assert (accepted.recv(9), accepted.recv(9)) == (b"x", b"")
for bound, dialled in [("127.0.0.1", "localhost"), ("", "127.0.0.1"), ("", "0.0.0.0")]:
    exchange(create_server((bound, 0), reuse_port=True), dialled)
unbound = socket(); unbound.listen(); exchange(unbound, "localhost")
if attempt(lambda: socket(AF_INET6).bind(("::1", 0))) == "ok":
    both = create_server(("", 0), family=AF_INET6, dualstack_ipv6=True)
    for host in ["::1", "127.0.0.1", "::ffff:127.0.0.1"]: exchange(both, host)

# The usual way to find a free port.
finder = socket(); finder.bind(("", 0)); address = ("127.0.0.1", finder.getsockname()[1]); finder.close()
own = server(address, AF_INET)
client = socket(); client.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1); client.bind(("127.0.0.1", 0))
client.setblocking(False); assert client.connect_ex(address) in [0, errno.EINPROGRESS]
select.select([], [client], [])
assert own.accept()[1] == client.getsockname() and client.getsockopt(IPPROTO_TCP, TCP_NODELAY)
assert not os.get_blocking(client.fileno()) and not os.get_inheritable(client.fileno())

# A socket that has moved is not one that has been closed.
made = []; maker = threading.Thread(target=lambda: made.append(socket())); maker.start(); maker.join()
moved = made[0].dup(); made[0].close()

# More than init would keep, if it did not notice that they are closed.
for _ in range(9000): socket().close()
moved.listen(); exchange(moved, "localhost")
async def crowd():
    echo = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0, backlog=300)
    clients = [asyncio.open_connection(*echo.sockets[0].getsockname()) for _ in range(300)]
    return [await reader.read() for reader, _ in await asyncio.gather(*clients)]
print(len(asyncio.run(crowd())))"#;
    on_abis(LANDLOCK, &[], &[1, NEWEST], |case, _| {
        assert_eq!(python(case, &[], PROGRAM).ok(), "300");
    });
}

#[test]
fn a_server_of_the_hosts_is_not_reached_through_a_port_of_the_commands() {
    const PROGRAM: &str = r#"
port = int(os.environ["PORT"])
beside = server(("127.0.0.2", port), AF_INET)
print(reach(("127.0.0.2", port), AF_INET), *[reach((host, port), AF_INET) for host in ["127.0.0.1", "0.0.0.0"]])
print(reach(("::ffff:127.0.0.1", port), AF_INET6) != "ok")
print(attempt(lambda: socket().sendto(b"x", MSG_FASTOPEN, ("127.0.0.1", port))))
print(attempt(lambda: create_server(("127.0.0.1", port), reuse_port=True)))
datagrams = socket(type=SOCK_DGRAM); datagrams.bind(("127.0.0.1", port))
print(datagrams.getsockname() != ("127.0.0.1", port))"#;
    on_abis(LANDLOCK, &[], &[1, NEWEST], |case, _| {
        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        host.set_nonblocking(true).unwrap();
        let port = format!("PORT={}", host.local_addr().unwrap().port());
        let answers = python(case, &["-e", &port], PROGRAM).ok();
        assert_eq!(answers, "ok ECONNREFUSED ECONNREFUSED\nTrue\nEPERM\nEADDRINUSE\nTrue");
        assert_eq!(host.accept().unwrap_err().kind(), WouldBlock);
    });
}

#[test]
fn a_port_is_the_hosts_again_once_its_server_has_ended() {
    const PROGRAM: &str = r#"
closed, shut = [server(("127.0.0.1", 0), AF_INET) for _ in range(2)]
addresses = [it.getsockname() for it in [closed, shut]]
closed.close(); shut.shutdown(SHUT_RDWR); shut.listen()
open("ports", "w").write(" ".join(str(port) for _, port in addresses)); open("started", "w")
while not os.path.exists("go"): os.sched_yield()
print(*[reach(address, AF_INET) for address in addresses])"#;
    on_abis(LANDLOCK, &[], &[1, NEWEST], |case, _| {
        case.file("home/project/inside.py", [include_str!("attempt.py"), PROGRAM].concat());
        let running = case.start(case.line(&[]), "python3 inside.py; rm go");
        let ports = case.read("home/project/ports");
        // Another program may have been quicker, and is then the host's server.
        let bind = |port| TcpListener::bind(format!("127.0.0.1:{port}"));
        let _on_host: Vec<_> = ports.split(' ').map(bind).collect();
        case.file("home/project/go", "");
        assert_eq!(running.finish().ok(), "ECONNREFUSED ECONNREFUSED");
    });
}

#[test]
fn a_datagram_that_cannot_be_sent_is_reported() {
    on_abis(LANDLOCK, &[], &[NEWEST], |case, _| {
        let host = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = host.local_addr().unwrap().port();
        let to = format!("('127.0.0.1', {port})");
        let denied = |program: String| {
            let program = format!("own = socket(type=SOCK_DGRAM); {program}");
            case.file("home/project/inside.py", [include_str!("attempt.py"), &program].concat());
            let denials = case.result(&[], "python3 inside.py")["denials"].take();
            assert!(denials[0]["hint"].to_string().contains("--net host"), "{denials}");
            denials[0]["target"].clone()
        };
        assert_eq!(denied(format!("own.sendto(b'x', {to})")), format!("127.0.0.1:{port} over UDP"));
        let as_node =
            format!("sys.exit('send ' + attempt(lambda: own.sendmsg([b'x'], [], 0, {to})))");
        assert_eq!(denied(as_node), "UDP");
    });
}

#[test]
fn the_interfaces_can_be_listed() {
    const PROGRAM: &str = r#"
import fcntl
SIOCGIFADDR = 0x8915
answer = fcntl.ioctl(socket(type=SOCK_DGRAM), SIOCGIFADDR, struct.pack("40s", b"lo"))
print((1, "lo") in if_nameindex(), if_nametoindex("lo"), inet_ntoa(answer[20:24]))"#;
    on_abis(LANDLOCK, &[], &[1, NEWEST], |case, _| {
        assert_eq!(python(case, &[], PROGRAM).ok(), "True 1 127.0.0.1");
    });
}

#[test]
fn neither_a_signal_nor_a_changing_address_misleads_the_broker() {
    on_abis(LANDLOCK, &[Distinct], &[1, NEWEST], |case, _| {
        let host = TcpListener::bind("127.0.0.1:0").unwrap();
        host.set_nonblocking(true).unwrap();
        case.file("home/project/restarts.c", include_str!("restarts.c"));
        case.host("cc -pthread -o restarts restarts.c").ok();
        let first_free =
            case.run(&[], &format!("./restarts {}", host.local_addr().unwrap().port()));
        assert_eq!(first_free.ok(), "3");
        assert_eq!(host.accept().unwrap_err().kind(), WouldBlock);
    });
}
