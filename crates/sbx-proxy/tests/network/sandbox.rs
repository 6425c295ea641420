//! An empty network namespace whose init has no capability and hands out sockets.

use std::io::{self, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::libc;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use sbx_policy::Error;
use sbx_proxy::{Builder, Proxy};
use socket2::{Domain, Socket};

use crate::host::{printed, shell};

const NO_CAPS: &str = "setpriv --inh-caps=-all --ambient-caps=-all --bounding-set=-all";
const INIT: &str = r"
import socket, struct
assert 'CapEff:\t0000000000000000' in open('/proc/self/status').read()
channel = socket.socket(fileno=0)
channel.send(b'.')
while request := channel.recv(12):
    with socket.socket(*struct.unpack('iii', request)) as made:
        socket.send_fds(channel, [b'.'], [made.fileno()])
";

pub(crate) struct Sandbox {
    init: Child,
    channel: Arc<Mutex<UnixStream>>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        std::fs::write("resolv.conf", "nameserver 127.0.0.53\n").unwrap();
        std::fs::write("inside-hosts", "127.0.0.1 localhost\n").unwrap();
        let set_up = format!(
            "ip link set lo up; mount --bind resolv.conf /etc/resolv.conf
             mount --bind inside-hosts /etc/hosts; exec {NO_CAPS} python3 -c \"$0\""
        );
        let (mut channel, theirs) = UnixStream::pair().unwrap();
        let init = shell("exec unshare -Unmc --keep-caps sh -ec \"$0\" \"$1\"")
            .args([&set_up, INIT])
            .stdin(OwnedFd::from(theirs))
            .spawn()
            .unwrap();
        channel.read_exact(&mut [0]).unwrap();
        Self { init, channel: Arc::new(Mutex::new(channel)) }
    }

    pub(crate) fn start(&self, builder: Builder) -> Result<Proxy, Error> {
        self.start_with(builder, true)
    }

    pub(crate) fn start_with(&self, builder: Builder, nftables: bool) -> Result<Proxy, Error> {
        let channel = Arc::clone(&self.channel);
        builder.stand_by()?.start_transparent(move |request| {
            if request.protocol() == libc::NETLINK_NETFILTER && !nftables {
                return Err(io::Error::from_raw_os_error(libc::EPROTONOSUPPORT));
            }
            socket(&channel, [request.family(), request.kind(), request.protocol()])
        })
    }

    /// What a shell script prints when run inside.
    pub(crate) fn run(&self, script: &str) -> String {
        let enter = format!("nsenter -t {} -U -n -m --preserve-credentials -w", self.init.id());
        let mut command = shell(&format!("exec {enter} timeout 60 sh -c \"$0\""));
        printed(&command.arg(script).output().unwrap())
    }

    pub(crate) fn python(&self, program: &str) -> String {
        self.run(&format!("python3 - <<'END'\nimport socket, ssl\n{program}\nEND"))
    }

    fn tcp(&self, address: SocketAddr) -> Socket {
        let family = Domain::for_address(address).into();
        socket(&self.channel, [family, libc::SOCK_STREAM, 0]).unwrap().into()
    }

    pub(crate) fn connect(&self, address: &str) -> io::Result<TcpStream> {
        let address = address.parse().unwrap();
        let socket = self.tcp(address);
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        socket.connect(&address.into()).map(|()| socket.into())
    }

    /// Listens without `SO_REUSEADDR`, so that any other use of the port is in the way.
    pub(crate) fn listen(&self, address: &str) -> io::Result<TcpListener> {
        let address = address.parse().unwrap();
        let socket = self.tcp(address);
        socket.bind(&address.into())?;
        socket.listen(16).map(|()| socket.into())
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.init.kill().unwrap();
        self.init.wait().unwrap();
    }
}

fn socket(channel: &Mutex<UnixStream>, arguments: [i32; 3]) -> io::Result<OwnedFd> {
    let mut channel = channel.lock().unwrap();
    channel.write_all(arguments.map(i32::to_ne_bytes).as_flattened())?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    recvmsg(&*channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let received = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    received.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}
