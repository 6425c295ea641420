//! The network, the host's sockets, its processes and the caller's variables.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use sbx_testkit::{Background, Run, has_programs, marker, processes_with};

use crate::case::Need::{Enforced, HostTools, Kept, Mounts};
use crate::case::{AWAIT_GO, Case, conform};

fn connect_unix(address: &str) -> String {
    format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{address}\")'")
}

fn listen(case: &Case, name: &str) -> UnixListener {
    let listener = UnixListener::bind(case.path(name)).unwrap();
    case.own(&case.path(name));
    listener
}

#[test]
fn the_hosts_loopback_cannot_be_reached() {
    conform(&[Kept("network")], |case| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let probe = format!(": > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
        case.run(&[], &probe).fails();
        case.run(&["--net", "host"], &probe).ok();
        assert_eq!(case.report(&["--net", "host"])["network"]["level"], "none");
    });
}

#[test]
fn no_datagram_reaches_the_host() {
    conform(&[Kept("network")], |case| {
        let server = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let send = |word| {
            format!(
                "echo {word} > /dev/udp/127.0.0.1/{}; true",
                server.local_addr().unwrap().port()
            )
        };
        case.run(&[], &send("denied")).ok();
        case.run(&["--net", "host"], &send("allowed")).ok();
        let mut first = [0; 8];
        server.recv(&mut first).unwrap();
        assert_eq!(&first, b"allowed\n");
    });
}

#[test]
fn processes_inside_can_talk_to_each_other_with_the_network_off() {
    const TALK: &str = r#"python3 -c '
import os, socket, sys
def talk(family, address):
    server = socket.socket(family); server.bind(address); server.listen()
    if os.fork() == 0:
        client = socket.socket(family); client.connect(server.getsockname()); client.send(b"ok "); os._exit(0)
    print(server.accept()[0].recv(9).decode(), end="", flush=True)
a, b = socket.socketpair(); a.send(b"x"); assert b.recv(1) == b"x"
talk(socket.AF_UNIX, "s"); talk(socket.AF_UNIX, os.environ["TMPDIR"] + "/s")
if sys.argv[1] == "true": talk(socket.AF_INET, ("localhost", 0)); talk(socket.AF_UNIX, "\0s")
'"#;
    if has_programs(&["python3"]) {
        conform(&[Kept("network")], |case| {
            // On macOS, loopback is the host's.
            let has_loopback = cfg!(target_os = "linux");
            assert_eq!(
                case.run(&[], &format!("{TALK} {has_loopback}")).ok(),
                "ok ".repeat(if has_loopback { 4 } else { 2 })
            );
        });
    }
}

#[test]
fn a_socket_under_a_grant_needs_a_grant_of_its_own() {
    if has_programs(&["python3"]) {
        conform(&[Enforced("host_sockets")], |case| {
            for name in ["outside/service", "home/project/service"] {
                let (_listener, probe) = (listen(case, name), connect_unix(&case.text(name)));
                case.run(&["--read", &case.text("outside")], &probe).fails();
                case.run(&["--socket", &case.text(name)], &probe).ok();
            }
        });
    }
}

#[test]
fn the_ssh_agent_is_reachable_only_when_asked_for() {
    if has_programs(&["python3"]) {
        conform(&[Kept("host_sockets"), HostTools], |case| {
            let _listener = listen(case, "outside/agent");
            case.set_env("SSH_AUTH_SOCK", case.path("outside/agent"));
            case.run(&[], &connect_unix(&case.text("outside/agent"))).fails();
            case.run(&["--ssh-agent"], &connect_unix("'$SSH_AUTH_SOCK'")).ok();
        });
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_abstract_socket_of_the_host_cannot_be_reached_on_its_network() {
    use std::os::linux::net::SocketAddrExt;
    if has_programs(&["python3"]) {
        conform(&[Enforced("host_sockets")], |case| {
            let name = marker();
            let _listener = UnixListener::bind_addr(
                &std::os::unix::net::SocketAddr::from_abstract_name(&name).unwrap(),
            )
            .unwrap();
            let probe = connect_unix(&format!("\\x00{name}"));
            case.host(&probe).ok();
            if case.enforces("host_sockets", &["--net", "host"]) {
                case.run(&["--net", "host"], &probe).fails();
            }
        });
    }
}

#[test]
fn a_host_process_cannot_be_signalled() {
    conform(&[Kept("processes")], |case| {
        let mut sleeper = Background::start(case.command("sleep").arg(marker()));
        let probe = format!("kill -0 {}", sleeper.child().id());
        case.run(&[], &probe).fails();
        case.host(&probe).ok();
    });
}

#[test]
fn a_host_process_cannot_be_seen() {
    conform(&[Enforced("processes")], |case| {
        let marker = marker();
        let _sleeper = Background::start(case.command("sleep").arg(&marker));
        let probe =
            format!("cat /proc/[0-9]*/cmdline 2>/dev/null | grep -qa '[1]{}'", &marker[1..]);
        case.run(&[], &probe).fails();
        case.host(&probe).ok();
    });
}

#[test]
fn only_allowed_variables_pass() {
    conform(&[Kept("environment")], |case| {
        for name in ["API_TOKEN", "NODE_DEBUG", "BY_NAME", "TZ"] {
            case.set_env(name, "passed");
        }
        let script = "echo $SBX ${API_TOKEN-no} ${NODE_DEBUG-no} ${BY_NAME-no} ${SET-no} $TZ";
        assert_eq!(case.run(&[], script).ok(), "1 no no no no passed");
        assert_eq!(
            case.run(&["--pass-env", "NODE_*", "-e", "BY_NAME", "-e", "SET=a=b"], script).ok(),
            "1 no passed passed a=b passed"
        );
    });
}

#[test]
#[cfg(target_os = "linux")]
fn the_callers_variables_are_nowhere_in_proc() {
    conform(&[Enforced("environment")], |case| {
        case.set_env("API_TOKEN", "dummy-secret");
        let probe = "cat /proc/[0-9]*/environ /proc/[0-9]*/task/*/environ /proc/[0-9]*/cmdline 2>/dev/null | grep -qa 'TOKEN=[d]ummy-secret'";
        case.run(&[], probe).fails();
        case.run(&["-e", "API_TOKEN"], probe).ok();
    });
}

#[test]
fn a_secret_is_in_no_command_line_on_the_host() {
    conform(&[], |case| {
        let (secret, control) = (marker(), marker());
        case.set_env("SOURCE", &secret);
        let running = case.start(
            case.line(&["--secret", "TOKEN=env:SOURCE"]),
            &format!(": {control}; touch started; {AWAIT_GO}; echo $TOKEN"),
        );
        assert_eq!(processes_with(&secret), [0; 0]);
        assert_ne!(processes_with(&control), [0; 0]);
        case.file("home/project/go", "");
        assert_eq!(running.finish().ok(), secret);
    });
}

#[test]
fn the_result_reports_what_explain_does() {
    conform(&[Mounts], |case| {
        let flags = ["--timeout", "1m", "--allow-nested"];
        let result = case.line(&flags).args(["--json", "--", "true"]).run().json();
        assert_eq!(result["enforcement"], case.report(&flags));
        assert_eq!(
            (&result["engine"], &result["enforcement"]["syscalls"]["level"]),
            (&case.subject.engine.into(), &"partial".into())
        );
    });
}
