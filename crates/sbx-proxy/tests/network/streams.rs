use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use sbx_proxy::Proxy;

use crate::host::{on_host, proxy};
use crate::sandbox::Sandbox;
use crate::servers::{bind, echo, exchange};

/// Port 443, which has the most steps before bytes flow.
const SERVER: &str = "203.0.113.9:443";

fn start() -> (Sandbox, Proxy, TcpListener) {
    let sandbox = Sandbox::new();
    let proxy = sandbox.start(proxy(&format!("--allow-host {SERVER}"))).unwrap();
    (sandbox, proxy, bind(SERVER))
}

fn pair(sandbox: &Sandbox, listener: &TcpListener) -> (TcpStream, TcpStream) {
    (sandbox.connect(SERVER).unwrap(), listener.accept().unwrap().0)
}

#[test]
fn either_side_may_speak_first_and_half_close() {
    on_host(&[], || {
        let (sandbox, _proxy, listener) = start();
        for server_first in [true, false] {
            let (client, server) = pair(&sandbox, &listener);
            let (mut first, second) =
                if server_first { (server, client) } else { (client, server) };
            first.write_all(b"question").unwrap();
            first.shutdown(Shutdown::Write).unwrap();
            assert_eq!(io::read_to_string(&second).unwrap(), "question");
            exchange(second, "answer").ok();
            assert_eq!(io::read_to_string(first).unwrap(), "answer");
        }
    });
}

#[test]
#[ignore = "slow: it outlasts every timeout of the proxy"]
fn an_idle_connection_stays_open() {
    on_host(&[], || {
        let (sandbox, _proxy, listener) = start();
        echo(listener);
        let (silent, mut used) =
            (sandbox.connect(SERVER).unwrap(), sandbox.connect(SERVER).unwrap());
        used.write_all(b"a").unwrap();
        thread::sleep(Duration::from_secs(35));
        assert_eq!(exchange(silent, "b").unwrap() + &exchange(used, "b").unwrap(), "bab");
    });
}

#[test]
fn more_bulk_streams_than_pipes_arrive_intact() {
    on_host(&[], || {
        let (sandbox, _proxy, listener) = start();
        echo(listener);
        thread::scope(|scope| {
            for id in 100..112 {
                let client = sandbox.connect(SERVER).unwrap();
                let sent = (id..=255).collect::<Vec<u8>>().repeat(60_000);
                let (mut writer, expected) = (client.try_clone().unwrap(), sent.clone());
                scope.spawn(move || {
                    writer.write_all(&sent).unwrap();
                    writer.shutdown(Shutdown::Write).unwrap();
                });
                scope.spawn(move || {
                    let mut received = Vec::new();
                    (&client).read_to_end(&mut received).unwrap();
                    assert!(received == expected);
                });
            }
        });
    });
}

#[test]
fn a_reset_is_passed_on() {
    on_host(&[], || {
        let (sandbox, _proxy, listener) = start();
        let (mut client, mut server) = pair(&sandbox, &listener);
        client.write_all(b"ab").unwrap();
        server.read_exact(&mut [0]).unwrap();
        drop(server);
        assert_eq!(io::read_to_string(client).unwrap_err().kind(), ErrorKind::ConnectionReset);
    });
}

#[test]
fn a_slow_reader_gets_all_that_came_before_a_reset() {
    on_host(&[], || {
        let (sandbox, _proxy, listener) = start();
        let (mut client, mut server) = pair(&sandbox, &listener);
        // The unread byte turns the server's close into a reset.
        client.write_all(b"a").unwrap();
        server.peek(&mut [0]).unwrap();
        // More than the client takes in unread, and less than the buffers on the way can hold.
        server.write_all(&[7; 250_000]).unwrap();
        socket2::SockRef::from(&server).set_tcp_notsent_lowat(1).unwrap();
        let mut all_sent = [PollFd::new(server.as_fd(), PollFlags::POLLOUT)];
        assert_eq!(poll(&mut all_sent, 30_000u16), Ok(1));
        drop(server);
        thread::sleep(Duration::from_millis(100));
        let mut received = Vec::new();
        client.read_to_end(&mut received).unwrap_err();
        assert_eq!(received.len(), 250_000);
    });
}

#[test]
fn what_was_sent_just_before_the_end_is_delivered() {
    on_host(&[], || {
        let (sandbox, proxy, listener) = start();
        sandbox.connect(SERVER).unwrap().write_all(b"last words").unwrap();
        proxy.finish();
        listener.set_nonblocking(true).unwrap();
        assert_eq!(io::read_to_string(listener.accept().unwrap().0).unwrap(), "last words");
    });
}

#[test]
fn what_could_not_be_delivered_is_reported() {
    on_host(&[], || {
        let (sandbox, proxy, listener) = start();
        let (mut client, _never_read) = pair(&sandbox, &listener);
        client.set_write_timeout(Some(Duration::from_millis(100))).unwrap();
        while client.write(&[0; 65536]).is_ok() {}
        drop(client);
        assert!(proxy.finish().failures()[0].message().starts_with("the run ended before"));
    });
}

#[test]
fn dropping_the_proxy_closes_everything() {
    on_host(&[], || {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let (sandbox, listener) = (Sandbox::new(), bind(SERVER));
        let before = descriptors();
        let proxy = sandbox.start(proxy(&format!("--allow-host {SERVER}"))).unwrap();
        let (client, server) = pair(&sandbox, &listener);
        drop(proxy);
        assert_eq!(descriptors(), before + 2);
        for mut end in [client, server] {
            assert_eq!(end.read(&mut [0]).unwrap_or(0), 0);
        }
        sandbox.connect(SERVER).unwrap_err();
    });
}
