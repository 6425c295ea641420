//! A real registry on loopback, and beside it the servers that give it tokens and hold its blobs.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use sbx_testkit::{Run, has_programs, wait_until};

use crate::world::World;

/// `ann:dummy`, as Basic authentication and Docker's settings have it.
pub(crate) const LOGIN: &str = "YW5uOmR1bW15";

/// An image of BusyBox as `outside/image.tar`, as `docker save` writes one.
const SAVE: &str = r#"
cd ../../outside; mkdir -p image/top/etc; cd image
gzip -dc ../root.tar.gz >base.tar
echo app:x:1234:5678::/app:/bin/sh >top/etc/passwd; : >top/.wh.sbin; tar -C top -cf top.tar .
id() { sha256sum <$1 | cut -c1-64; }
printf '{"os":"linux","architecture":"%s","rootfs":{"type":"layers","diff_ids":["sha256:%s","sha256:%s"]},
  "config":{"Env":["PATH=/opt/bin:/bin","GREETING=hello"],"User":"app","WorkingDir":"/app"}}' \
  $(dpkg --print-architecture) $(id base.tar) $(id top.tar) >config
mv config $(id config).json
printf '[{"Config":"%s","RepoTags":null,"Layers":["base.tar","top.tar"]}]' *.json >manifest
mv manifest manifest.json; tar -cf ../image.tar *.json *.tar
"#;

/// A certificate for the registry's TLS and for signing, and a token that is signed with it.
const KEYS: &str = r#"
cd ../../outside
openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=t \
  -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE 2>/dev/null
encode() { base64 -w0 | tr +/ -_ | tr -d =; }
header=$(printf '{"alg":"RS256","x5c":["%s"]}' $(openssl x509 -in cert.pem -outform der | base64 -w0) | encode)
claims=$(printf '{"iss":"t","aud":"t","exp":4000000000,"access":[{"type":"repository","name":"team/app","actions":["pull","push"]}]}' | encode)
printf %s.%s.%s $header $claims $(printf %s.%s $header $claims | openssl dgst -sha256 -sign key.pem | encode)
"#;

/// How a server answers a request: its status with any headers, and its body.
type Reply = (String, Vec<u8>);

pub(crate) struct Server {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` gets each request's text.
    pub(crate) fn start(mut answer: impl FnMut(&str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, requests) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<_>>>::default());
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(&stream);
                let lines = reader.by_ref().lines().map_while(Result::ok);
                let mut request: String =
                    lines.take_while(|it| !it.is_empty()).map(|it| it + "\n").collect();
                let length = request
                    .lines()
                    .find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
                let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut request);
                let (status, body) = answer(&request);
                seen.lock().unwrap().push(request);
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Self { url, requests }
    }

    /// Gives a token to the user ann, and for the identity token `refresh-me`.
    pub(crate) fn of_tokens(world: &World) -> Self {
        let token = make_keys(world);
        Self::start(move |request| {
            match request.contains(LOGIN) || request.contains("refresh_token=refresh-me") {
                true => ("200 OK".into(), format!(r#"{{"access_token":"{token}"}}"#).into()),
                false => ("401 No".into(), Vec::new()),
            }
        })
    }

    /// The requests since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

pub(crate) fn make_keys(world: &World) -> String {
    world.host(KEYS).ok()
}

/// Writes `outside/image.tar`. False if the test is skipped.
pub(crate) fn has_saved_image(world: &World) -> bool {
    has_programs(&["docker-registry", "skopeo", "openssl", "dpkg"]) && world.serves_alpine(3) && {
        world.host(SAVE).ok();
        true
    }
}

pub(crate) struct Registry {
    pub(crate) address: String,
    process: Child,
}

impl Registry {
    /// It keeps its data in `outside/registry`. `settings` are lines of its configuration.
    pub(crate) fn start(world: &World, settings: &str) -> Self {
        let (data, log) = (world.text("outside/registry"), world.path("outside/registry.log"));
        let config = format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {data}}}}}\n{settings}\n"
        );
        let config = world.file("outside/registry.yml", config);
        let mut command = world.command("docker-registry");
        command.arg("serve").arg(config).env("REGISTRY_HTTP_ADDR", "127.0.0.1:0").process_group(0);
        let process =
            command.stdout(Stdio::null()).stderr(std::fs::File::create(&log).unwrap()).spawn();
        let mut registry = Self { address: String::new(), process: process.unwrap() };
        wait_until("the registry listens", || {
            let log = std::fs::read_to_string(&log).unwrap();
            assert!(registry.process.try_wait().unwrap().is_none(), "{log}");
            let address =
                log.split("listening on ").nth(1).and_then(|it| it.split([',', '"']).next());
            registry.address = address.unwrap_or_default().into();
            TcpStream::connect(&registry.address).is_ok()
        });
        registry
    }

    /// Pushes `outside/image.tar` as `team/app:TAG` with these options of skopeo's, and gives its reference.
    pub(crate) fn push(&self, world: &World, tag: &str, options: &str) -> String {
        let (reference, saved) =
            (format!("{}/team/app:{tag}", self.address), world.text("outside/image.tar"));
        let mut skopeo = world.command("skopeo");
        skopeo.args([
            "--insecure-policy",
            "--tmpdir",
            &world.text("tmp"),
            "copy",
            "--dest-tls-verify=false",
            "--dest-creds=ann:dummy",
        ]);
        skopeo.env("XDG_RUNTIME_DIR", world.path("tmp")).args(options.split_whitespace());
        skopeo
            .args([format!("docker-archive:{saved}"), format!("docker://{reference}")])
            .run()
            .ok();
        reference
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
