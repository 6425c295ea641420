//! A mirror on loopback, and a BusyBox root with Alpine's layout and a stand-in apk.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sbx_testkit::{find_program, skip};

use crate::world::World;

/// Version 2 changes owners if it is root and is not told otherwise. Version 3 does so unless it
/// is in user mode, where it runs a package's scripts in a user namespace of their own.
const APK: &str = r#"#!/bin/sh
set -e
[ "$1" = add ]; shift
usermode=
case VERSION in
  2) [ "$(id -u)" = 0 ] || usermode=1 ;;
  3) [ "$(stat -c %u /lib/apk/db)" = 0 ] || usermode=1 ;;
esac
read -r repository </etc/apk/repositories
for word; do case $word in
  --no-chown) usermode=1 ;;
  --no-cache|--no-progress) ;;
  -*|missing) echo "ERROR: unable to select packages: $word" >&2; exit 1 ;;
  *) wget -q -O "/usr/bin/.apk.$word" "$repository/package"
     [ "$usermode" ] || chown 0:42 "/usr/bin/.apk.$word" || { echo "ERROR: failed to preserve owner" >&2; exit 1; }
     chmod 755 "/usr/bin/.apk.$word"; mv "/usr/bin/.apk.$word" "/usr/bin/$word"
     if [ VERSION = 3 ] && [ "$usermode" ]; then unshare -Urm true; fi
     echo "$word" >>/etc/apk/world ;;
esac; done
"#;

/// What every package installs. As `bash` it is still a shell.
const PACKAGE: &str =
    "#!/bin/sh\n[ \"$1\" = -c ] && exec /bin/sh \"$@\"\necho \"${0##*/} 9.8.7\"\n";

const PACK: &str = r#"
cd ../../outside; mkdir -p root; cd root
mkdir -p bin sbin dev etc/apk lib/apk/db root tmp usr/bin var/tmp var/empty
cp "$BUSYBOX" bin/busybox
for name in sh awk cat chmod chown dd df find grep httpd id ln ls mkdir mkfifo mv rm seq sleep sort stat tar test \
    touch uname unshare wc wget; do
  ln -sfn /bin/busybox bin/$name
done
cp ../apk sbin/apk; echo 3.24.2 >etc/alpine-release
echo root:x:0:0::/root:/bin/sh >etc/passwd; echo 'PRETTY_NAME="Alpine Linux v3.24"' >etc/os-release
chmod 1777 tmp var/tmp; chmod 700 root; chmod 555 var/empty
tar -c --numeric-owner --owner 0 --group 42 . | gzip -1 >../root.tar.gz
sha256sum <../root.tar.gz
"#;

#[derive(Default)]
struct State {
    files: HashMap<String, Vec<u8>>,
    requests: Vec<String>,
}

pub(crate) struct Mirror {
    pub(crate) url: String,
    pub(crate) port: u16,
    state: Arc<Mutex<State>>,
}

impl Mirror {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
                shared.lock().unwrap().requests.push(path.to_owned());
                let file = shared.lock().unwrap().files.get(path).cloned();
                let (status, body) = file.map_or((404, Vec::new()), |body| (200, body));
                let head = format!(
                    "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self { url: format!("http://127.0.0.1:{port}/alpine"), port, state }
    }

    pub(crate) fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(format!("/alpine/{path}"), content.into());
    }

    /// How many requested paths held `text`.
    pub(crate) fn requests(&self, text: &str) -> usize {
        self.state.lock().unwrap().requests.iter().filter(|path| path.contains(text)).count()
    }
}

/// The tarball's place on the mirror.
pub(crate) fn tarball(branch: &str) -> String {
    let arch = std::env::consts::ARCH;
    format!("{branch}/releases/{arch}/alpine-minirootfs-3.24.2-{arch}.tar.gz")
}

pub(crate) fn publish(world: &World, apk: u8) -> bool {
    world.script("outside/apk", &APK.replace("VERSION", &apk.to_string()));
    publish_root(world)
}

/// Publishes a root whose apk is `outside/apk`, and that also has what `outside/root` holds.
pub(crate) fn publish_root(world: &World) -> bool {
    use sbx_testkit::Run;
    let is_static = |bytes: Vec<u8>| !bytes[..2048].windows(4).any(|window| window == b"/ld-");
    let Some(busybox) = find_program("busybox").filter(|it| std::fs::read(it).is_ok_and(is_static))
    else {
        skip("busybox-static");
        return false;
    };
    let sum = world.command("sh").env("BUSYBOX", busybox).args(["-ec", PACK]).run().ok();
    let bytes = std::fs::read(world.path("outside/root.tar.gz")).unwrap();
    for branch in ["latest-stable", "v3.24"] {
        let path = tarball(branch);
        let (folder, file) = path.rsplit_once('/').unwrap();
        let index = format!(
            "---\n-\n  title: \"Mini root filesystem\"\n  branch: v3.24\n  version: 3.24.2\n  \
             flavor: alpine-minirootfs\n  file: {file}\n  size: {}\n  sha256: {}\n",
            bytes.len(),
            &sum[..64]
        );
        world.mirror.put(&format!("{folder}/latest-releases.yaml"), index);
        world.mirror.put(&path, bytes.clone());
        world.mirror.put(&format!("{branch}/main/package"), PACKAGE);
    }
    true
}
