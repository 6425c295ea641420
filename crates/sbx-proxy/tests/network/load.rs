use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::host::{on_host, proxy, shell};
use crate::sandbox::Sandbox;
use crate::servers::{bind, serve};

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_thousand_connections_fit_in_50_mib() {
    on_host(&[], || {
        let server = "
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
listener = socket.create_server(('203.0.113.9', 443), backlog=1000)
listener.settimeout(30)
print(flush=True)
clients = [listener.accept()[0] for _ in range(1000)]
for client in clients: client.sendall(client.recv(1) * 20000)";
        let mut command = shell("exec python3 -c \"$0\"");
        let mut server = command.arg(server).stdout(std::process::Stdio::piped()).spawn().unwrap();
        server.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(proxy("--allow-host a.test")).unwrap();
        let client = "
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
clients = [socket.create_connection(('a.test', 443)) for _ in range(1000)]
for client in clients: client.send(b'x')
print(sum(client.makefile('rb').read() == b'x' * 20000 for client in clients))";
        assert_eq!(sandbox.python(client), "1000");
        assert!(server.wait().unwrap().success());
        println!("peak: {} KiB", resident_kib());
        assert!(resident_kib() < 50 * 1024);
    });
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

#[test]
#[ignore = "a measurement"]
fn measure() {
    const TOTAL: usize = 1 << 28;
    on_host(&[], || {
        for nftables in [true, false] {
            let (starts, ends) = (0..15)
                .map(|_| {
                    // Lets the kernel forget the last namespace, whose hooks would make this cheaper.
                    std::thread::sleep(Duration::from_millis(200));
                    let (sandbox, builder) = (Sandbox::new(), proxy("--allow-host a.test"));
                    sandbox.connect("127.0.0.1:9").unwrap_err(); // warms init up
                    let began = Instant::now();
                    let proxy = sandbox.start_with(builder, nftables).unwrap();
                    let started = Instant::now();
                    proxy.finish();
                    (started - began, started.elapsed())
                })
                .unzip();
            println!("nftables {nftables}: start {:?}, finish {:?}", median(starts), median(ends));
        }
        serve(bind("203.0.113.9:9000"), |mut client| {
            let block = vec![0; 128 << 10];
            (0..TOTAL / block.len()).for_each(|_| client.write_all(&block).unwrap());
        });
        let download = |mut stream: TcpStream| {
            let (began, mut block) = (Instant::now(), vec![0; 128 << 10]);
            let reads = std::iter::from_fn(|| stream.read(&mut block).ok().filter(|&n| n > 0));
            assert_eq!(reads.sum::<usize>(), TOTAL);
            began.elapsed()
        };
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(proxy("--allow-host 203.0.113.9:9000")).unwrap();
        let direct = || download(TcpStream::connect("203.0.113.9:9000").unwrap());
        let proxied = || download(sandbox.connect("203.0.113.9:9000").unwrap());
        let (direct, proxied) = (0..15).map(|_| (direct(), proxied())).unzip();
        println!("256 MiB: direct {:?}, proxied {:?}", median(direct), median(proxied));
    });
}
