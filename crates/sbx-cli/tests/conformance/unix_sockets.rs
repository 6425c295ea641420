//! Unix sockets where Landlock cannot check them, and init does.

use std::io::ErrorKind::WouldBlock;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use sbx_testkit::{Run, marker, wait_until};
use serde_json::json;

use crate::abi::{LANDLOCK, NAMESPACES, NEWEST, on_abis, python};
use crate::case::Need::OneShot;
use crate::case::{Case, OPEN_SERVICE};

/// Runs `test` with the flags under which each engine checks sockets.
fn checked(abis: &[u32], test: impl Fn(&Case, &[&str])) {
    on_abis(&[LANDLOCK, NAMESPACES].concat(), &[], abis, |case, _| {
        let flags: &[&str] = if case.has_mounts() { &["--strict"] } else { &[] };
        assert!(case.enforces("host_sockets", flags));
        test(case, flags);
    });
}

fn listen(case: &Case, name: &str) -> UnixListener {
    let _ = std::fs::remove_file(case.path(name));
    let listener = UnixListener::bind(case.path(name)).unwrap();
    case.own(&case.path(name));
    listener.set_nonblocking(true).unwrap();
    listener
}

#[test]
fn a_service_of_the_host_is_not_reached_by_any_name() {
    const PROGRAM: &str = r#"
outside = os.environ["OUTSIDE"]
os.symlink(outside + "/stream", "link")
mine = server("mine"); os.rename("link", "mine")
handle = os.open(outside + "/stream", os.O_PATH)
for name in [outside + "/stream", "service", "mine", f"/proc/self/fd/{handle}", "\0" + os.environ["NAME"]]:
    print(reach(name))
os.unlink("mine")
other_kind = server("\0" + os.environ["NAME"], kind=SOCK_SEQPACKET)
print(reach("\0" + os.environ["NAME"]))
for make in [lambda: socket(AF_UNIX, SOCK_DGRAM), lambda: socket(AF_UNIX, SOCK_RAW), lambda: socketpair(type=SOCK_DGRAM)[0]]:
    attempt(lambda: make().sendto(b"x", outside + "/datagrams"))
    attempt(lambda: make().sendmsg([b"x"], [], 0, outside + "/datagrams"))
    print(attempt(lambda: make().connect(outside + "/datagrams")))"#;
    checked(&[1, 6, NEWEST], |case, flags| {
        let (name, outside) = (marker(), case.text("outside"));
        let by_name = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap());
        let by_name = by_name.inspect(|it| it.set_nonblocking(true).unwrap()).unwrap();
        let streams =
            [listen(case, "outside/stream"), listen(case, "home/project/service"), by_name];
        let _ = std::fs::remove_file(case.path("outside/datagrams"));
        let datagrams = UnixDatagram::bind(case.path("outside/datagrams")).unwrap();
        case.own(&case.path("outside/datagrams"));
        datagrams.set_nonblocking(true).unwrap();
        let variables = [format!("OUTSIDE={outside}"), format!("NAME={name}")];
        for network in ["off", "host"] {
            let more =
                ["--net", network, "--read", &outside, "-e", &variables[0], "-e", &variables[1]];
            let answers = python(case, &[flags, &more].concat(), PROGRAM).ok();
            assert!(answers.lines().count() == 9 && !answers.contains("ok"), "{answers}");
        }
        streams.iter().for_each(|it| assert_eq!(it.accept().unwrap_err().kind(), WouldBlock));
        assert_eq!(datagrams.recv(&mut [0]).unwrap_err().kind(), WouldBlock);

        let control = format!("{} python3 inside.py", variables.join(" "));
        assert_eq!(case.host(&control).ok(), ["ok"; 9].join("\n"));
        assert_eq!(std::iter::from_fn(|| datagrams.recv(&mut [0]).ok()).count(), 6);
    });
}

#[test]
fn a_granted_socket_is_reached_and_its_neighbour_is_not() {
    checked(&[2], |case, flags| {
        let _listeners = ["outside/granted", "outside/other"].map(|name| listen(case, name));
        let more = ["--read", &case.text("outside"), "--socket", &case.text("outside/granted")];
        let program = "print(reach('../../outside/granted'), reach('../../outside/other'))";
        assert_eq!(python(case, &[flags, &more].concat(), program).ok(), "ok EACCES");
    });
}

#[test]
fn a_refused_socket_is_reported_once_with_its_grant() {
    const PROGRAM: &str =
        "reach('service'); reach('service'); sys.exit('./service: Permission denied')";
    checked(&[2], |case, flags| {
        let _listener = listen(case, "home/project/service");
        case.file("home/project/inside.py", [include_str!("attempt.py"), PROGRAM].concat());
        let target = case.text("home/project/service");
        let hint = format!("--socket {target}");
        let denial = json!({"kind": "connect", "target": target, "hint": hint});
        assert_eq!(case.result(flags, "python3 inside.py")["denials"], json!([denial]));
    });
}

#[test]
fn the_commands_own_sockets_work() {
    const PROGRAM: &str = r#"
os.chdir(os.environ["TMPDIR"]); os.umask(0o077); os.mkdir("d")
folder = os.open("d", os.O_PATH)
for kind in [SOCK_STREAM, SOCK_SEQPACKET]:
    for name in ["s", os.getcwd() + "/t", f"/proc/self/fd/{folder}/u", f"\0{os.getpid()}"]:
        name += str(int(kind))
        own = server(name, kind=kind); own.listen(5); own.setblocking(False)
        assert os.fsdecode(own.getsockname()) == name and attempt(own.accept) == "EAGAIN"
        client = socket(AF_UNIX, kind); client.connect(name); client.send(b"x"); client.close()
        accepted = own.accept()[0]
        assert (accepted.recv(9), accepted.recv(9)) == (b"x", b"")
assert os.stat("s1").st_mode & 0o777 == 0o700

os.umask(0o777); closed = server("closed"); assert os.stat("closed").st_mode & 0o777 == 0
os.umask(0o077); os.chmod("closed", 0o600); assert reach("closed") == "ok"
def ring(*_): raise KeyError
busy = socket(AF_UNIX); busy.bind("busy"); busy.listen(0); signal.signal(signal.SIGALRM, ring)
try: reach("busy"); signal.setitimer(signal.ITIMER_REAL, 0.1); reach("busy"); sys.exit(1)
except KeyError: pass

moved = server("draft"); os.rename("draft", "final")
print(reach("final"), reach("s1"), reach("none"), attempt(lambda: server("/etc/s")) != "ok")
a, b = socketpair(type=SOCK_DGRAM); a.send(b"one"); a.send(b"two"); print(b.recv(9), b.recv(9))

# As ssh-agent does.
ctypes.CDLL(None).prctl(4, *[ctypes.c_ulong(0)] * 4)
full = server("full"); full.listen(0)
clients = [threading.Thread(target=lambda: socket(AF_UNIX).connect("full")) for _ in range(200)]
for client in clients: client.start()
print(len([full.accept() for _ in clients]))"#;
    checked(&[2, NEWEST], |case, flags| {
        let expected = "ok ECONNREFUSED ENOENT True\nb'one' b'two'\n200";
        assert_eq!(python(case, flags, PROGRAM).ok(), expected);
    });
}

#[test]
fn a_socket_that_an_earlier_run_has_left_is_seen_to_be_stale() {
    checked(&[2], |case, flags| {
        python(case, flags, "server('left')").ok();
        assert_eq!(python(case, flags, "print(reach('left'))").ok(), "ECONNREFUSED");
    });
}

#[test]
fn a_connection_that_waits_does_not_hold_the_timeout_off() {
    const PROGRAM: &str = r#"
full = socket(AF_UNIX); full.bind(os.environ["TMPDIR"] + "/s"); full.listen(0)
clients = []
while True:
    clients.append(socket(AF_UNIX)); clients[-1].connect(full.getsockname())"#;
    checked(&[2], |case, flags| {
        python(case, &[flags, &["--timeout", "1s"]].concat(), PROGRAM).exits(124);
    });
}

#[test]
fn a_socket_that_lingers_does_not_hold_init_up() {
    // Fast Open connects without `connect`, so init keeps its copy, and its `close` is the last.
    // That would wait for a server that never reads. Binding the same port makes init let go.
    const PROGRAM: &str = r#"
deaf = server(("127.0.0.1", 0), AF_INET)
client = socket(); client.bind(("127.0.0.1", 0)); address = client.getsockname()
client.sendto(b"x", MSG_FASTOPEN, deaf.getsockname()); client.setblocking(False)
while attempt(lambda: client.send(bytes(1 << 20))) == "ok": pass
client.setsockopt(SOL_SOCKET, SO_LINGER, struct.pack("ii", 1, 600)); client.close()
attempt(lambda: socket().bind(address))"#;
    on_abis(&["native"], &[OneShot], &[2], |case, _| {
        python(case, &["--strict"], PROGRAM).ok();
    });
}

#[test]
fn a_socket_that_is_reached_in_the_project_lowers_what_it_could_defeat() {
    let engines = [NAMESPACES, &["docker"]].concat();
    on_abis(&engines, &[OneShot], &[2], |case, _| {
        let _listener = listen(case, "home/project/service");
        let waivers = ["host_sockets", "protected_paths", "syscalls"].map(|it| ["--waive", it]);
        for flags in [vec!["--net", "off"], [waivers.as_flattened(), &["--strict"]].concat()] {
            let ran = python(case, &[&flags[..], &["--json"]].concat(), "print(reach('service'))");
            let result = ran.json();
            assert_eq!([&result["stdout"], &result["warnings"]], [&json!("ok\n"), &json!([])]);
            for guarantee in ["file_read", "file_write", "network", "processes", "cleanup"] {
                let expected = json!({"level": "partial", "gap": OPEN_SERVICE});
                assert_eq!(result["enforcement"][guarantee], expected, "{guarantee}");
            }
        }
    });
}

#[test]
fn without_a_listener_no_unix_socket_can_be_made() {
    const WITH_LISTENER: &str = r#"
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
libc = ctypes.CDLL(None); libc.prctl(38, *map(ctypes.c_ulong, [1, 0, 0, 0]))
seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
assert libc.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0
sys.exit(subprocess.call(sys.argv[1:]))"#;
    const PROGRAM: &str = r#"
for family in [AF_UNIX, AF_INET]: print(attempt(lambda: socket(family)))
for kind in [SOCK_DGRAM, SOCK_STREAM]: print(attempt(lambda: socketpair(type=kind)))
print(attempt(lambda: os.truncate("../../outside/abi.c", 0)) != "ok")"#;
    on_abis(LANDLOCK, &[OneShot], &[2, 4], |case, abi| {
        let _listener = listen(case, "outside/service");
        for (name, text) in [("taken.py", WITH_LISTENER), ("inside.py", PROGRAM)] {
            case.file(format!("home/project/{name}"), [include_str!("attempt.py"), text].concat());
        }
        let run = |flags: &[&str]| {
            let script = r#"python3 taken.py "${words[@]}" python3 inside.py"#;
            case.host_shell(flags, script).run()
        };
        assert_eq!(run(&[]).ok(), "EPERM\nEPERM\nEPERM\nok\nTrue");
        run(&["--socket", &case.text("outside/service")]).refuses(&["seccomp listener"]);
        // From ABI 4, Landlock keeps to the ports.
        match run(&["--host-port", "1"]) {
            ran if abi == 4 && ran.code == 0 => drop(ran.says("open on every address")),
            ran => drop(ran.refuses(&["seccomp listener", "ABI 4"])),
        }
        case.file("home/project/inside.py", "import socket; socket.socket()");
        assert!(run(&["--json"]).json()["denials"].to_string().contains("seccomp listener"));
        // Nor can a command take a listener for itself.
        case.run(&[], "python3 taken.py true").fails();
    });
}

#[test]
fn a_command_that_kills_init_reaches_no_socket_either() {
    const PROGRAM: &str = r#"
made, init = socket(AF_UNIX), os.getppid()
os.kill(init, signal.SIGKILL)
while os.getppid() == init: os.sched_yield()
os.symlink(attempt(lambda: made.connect("../../outside/service")), "answer")"#;
    on_abis(LANDLOCK, &[OneShot], &[2], |case, _| {
        let _listener = listen(case, "outside/service");
        python(case, &[], PROGRAM).exits(125);
        let answer = || case.project().join("answer").read_link().ok();
        wait_until("it has tried", || answer().is_some());
        assert_eq!(answer(), Some("ENOSYS".into()));
    });
}
