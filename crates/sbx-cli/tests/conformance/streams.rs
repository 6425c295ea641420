//! Descriptors, redirected streams and captured output.

use sbx_testkit::Run;

use crate::case::Need::{Distinct, Enforced, HostTools, Kept, Mounts, OneShot};
use crate::case::conform;

#[test]
fn an_open_descriptor_is_not_inherited() {
    conform(&[], |case| {
        let open = format!("exec 7< {}", case.file("outside/secret", "dummy-secret").display());
        case.host_shell(&[], &format!("{open}; sandbox -c 'cat <&7'")).run().fails();
        case.host(&format!("{open}; bash -c 'cat <&7'")).ok();
        assert_eq!(case.run(&[], "ls /proc/self/fd").ok(), "0\n1\n2\n3");
    });
}

#[test]
fn a_file_given_as_input_cannot_be_changed_through_it() {
    conform(&[Kept("file_write")], |case| {
        let file = case.file("outside/input", "before\n").display().to_string();
        let probe = "cat; echo after > /proc/self/fd/0; chmod 777 /proc/self/fd/0; true";
        assert_eq!(
            case.host_shell(
                &[],
                &format!("sandbox -c '{probe}' < {file}; cat {file}; test ! -x {file}")
            )
            .run()
            .ok(),
            "before\nbefore"
        );
        assert_eq!(
            case.host(&format!("bash -c '{probe}' < {file}; cat {file}; test -x {file}")).ok(),
            "before\nafter"
        );
        case.host_shell(&[], "sandbox -c 'ls /proc/self/fd/0/' < /").run().refuses(&["folder"]);
    });
}

#[test]
fn input_from_a_file_is_consumed_only_as_far_as_it_was_read() {
    conform(&[HostTools], |case| {
        let script = "seq 100000 > lines; { sandbox -c 'read line; echo $line'; head -1; sandbox -- wc -l; } < lines";
        assert_eq!(case.host_shell(&[], script).run().ok(), "1\n2\n99998");
    });
}

#[test]
fn redirected_streams_stay_separate_and_binary_clean() {
    conform(&[], |case| {
        let (out, err) = (case.text("outside/out"), case.text("outside/err"));
        let script = format!(
            "head -c 300000 /dev/urandom > data; cat data | sandbox -c 'cat > /dev/stdout; echo oops > /dev/stderr' > {out} 2> {err}; cmp data {out} && cat {err}"
        );
        assert_eq!(case.host_shell(&[], &script).run().ok(), "oops");
    });
}

#[test]
fn a_reader_that_leaves_ends_the_command_as_it_would_outside() {
    conform(&[HostTools], |case| {
        for flags in ["", "--report r.json"] {
            let script = format!("sandbox {flags} -- yes 2>&1 | head -1; echo ${{PIPESTATUS[0]}}");
            assert_eq!(case.host_shell(&[], &script).run().ok(), "y\n141");
        }
    });
}

#[test]
fn captured_output_keeps_its_ends_in_bounded_memory() {
    conform(&[Mounts, Distinct], |case| {
        // Far more output than sbx may allocate.
        let script = "ulimit -d 100000; sandbox --json -c 'echo first; head -c 500M /dev/zero | tr \"\\0\" x; echo last; printf \"\\377\" >&2'";
        let result = case.host_shell(&["--max-output", "1k"], script).run().json();
        let stdout = result["stdout"].as_str().unwrap();
        assert!(
            stdout.len() <= 1024 && stdout.starts_with("first\nxx") && stdout.ends_with("xxlast\n"),
            "{result}"
        );
        assert_eq!(
            (&result["truncated"], &result["stderr_base64"]),
            (&true.into(), &"/w==".into())
        );
    });
}

#[test]
fn a_report_cannot_be_forged_or_redirected() {
    conform(&[Enforced("file_write"), OneShot, HostTools], |case| {
        let target = case.file("outside/target", "untouched");
        let script = format!("echo streamed; ln -s {0} r.json; cat {0}", target.display());
        assert_eq!(case.run(&["--report", "r.json"], &script).exits(1).stdout, "streamed\n");
        let report: serde_json::Value =
            serde_json::from_str(&case.read("home/project/r.json")).unwrap();
        assert_eq!(
            (&report["exit_code"], &report["denials"][0]["target"]),
            (&1.into(), &target.to_str().into())
        );
        assert_eq!(case.read(&target), "untouched");
    });
}

#[test]
fn a_socket_that_could_get_another_peer_is_relayed() {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::OwnedFd;
    crate::case::conform(&[crate::case::Need::Kept("network")], |case| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let input = TcpStream::connect(server.local_addr().unwrap()).unwrap();
        let (output, received) = std::os::unix::net::UnixDatagram::pair().unwrap();
        let mut line = case.line(&[]);
        line.stdin(OwnedFd::from(input)).stdout(OwnedFd::from(output));
        let script =
            "test ! -S /dev/stdin -a ! -S /dev/stdout && echo first && read it && echo $it";
        let mut child = line.args(["-c", script]).spawn().unwrap();
        // Output flows while there is no input, and the input never ends.
        let (mut peer, mut word) = (server.accept().unwrap().0, [0; 6]);
        received.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        received.recv(&mut word).unwrap();
        peer.write_all(b"later\n").unwrap();
        assert!(child.wait().unwrap().success());
        received.recv(&mut word).unwrap();
        assert_eq!(&word, b"later\n");
    });
}
