use std::io::Read;

use crate::host::{on_host, proxy, shell};
use crate::sandbox::Sandbox;

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn the_most_connections_fit_in_30_mib() {
    on_host(&[], || {
        let server = "
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (5000, 5000))
listener = socket.create_server(('203.0.113.9', 443), backlog=4096)
listener.settimeout(30)
print(flush=True)
clients = [listener.accept()[0] for _ in range(4096)]
for client in clients: client.sendall(client.recv(1) * 20000)";
        let mut command = shell("exec python3 -c \"$0\"");
        let mut server = command.arg(server).stdout(std::process::Stdio::piped()).spawn().unwrap();
        server.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let sandbox = Sandbox::new();
        let _proxy = sandbox.start(proxy("--allow-host a.test")).unwrap();
        let client = "
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (5000, 5000))
clients = []
for _ in range(4096):
    clients.append(socket.create_connection(('a.test', 443)))
    clients[-1].send(b'x')
print(sum(client.makefile('rb').read() == b'x' * 20000 for client in clients))";
        assert_eq!(sandbox.python(client), "4096");
        assert!(server.wait().unwrap().success());
        println!("peak: {} KiB", resident_kib());
        assert!(resident_kib() < 30 * 1024);
    });
}
