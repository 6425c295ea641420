//! Real clients, with no settings but the test's certificate.

use crate::world::{ALL, TRANSPARENT, WEB, each};

const REPOSITORY: &str = r#"cd "$OUTSIDE"; test -d www/repo.git || {
    git init -q source; echo cloned > source/file; git -C source add file
    git -C source -c user.name=T -c user.email=t@example.com commit -qm first
    git clone -q --bare source www/repo.git; git -C www/repo.git update-server-info; }"#;

#[test]
fn curl_and_python_fetch_with_and_without_tls() {
    each(ALL, &[], |world| {
        let script = r#"curl -fsS http://web.test/hello
            curl -fsS --cacert ca.pem https://WEB.test./hello
            SSL_CERT_FILE=ca.pem python3 -c 'import urllib.request as r; print(r.urlopen("https://web.test/hello").read())'"#;
        assert_eq!(world.run(WEB, script).ok(), "hello\nhello\nb'hello\\n'");
    });
}

#[test]
fn an_international_name_is_allowed_in_its_own_letters() {
    each(ALL, &[], |world| {
        let flags = "--allow-host bücher.test --add-host bücher.test:127.0.0.1";
        let script = "curl -fsS --cacert ca.pem https://xn--bcher-kva.test/hello";
        assert_eq!(world.run(flags, script).ok(), "hello");
    });
}

#[test]
fn git_clones_over_https() {
    each(ALL, &["git"], |world| {
        world.scene.host(&format!("OUTSIDE=../../outside; {REPOSITORY}")).ok();
        let script = "GIT_SSL_CAINFO=$PWD/ca.pem git clone -q https://web.test/repo.git ~/copy
            cat ~/copy/file";
        assert_eq!(world.run(WEB, script).ok(), "cloned");
    });
}

/// sshd gets an account database of its own, and an id for which it needs no privileges.
const SSHD: &str = r#"cd "$OUTSIDE"; exec unshare -rm sh -ec '
    echo "git:x:1000:1000::$PWD:/bin/sh" > passwd; mount --bind passwd /etc/passwd
    exec unshare --map-user=1000 --map-group=1000 /usr/sbin/sshd -i -E sshd.log -f /dev/null \
        -h "$PWD/host_key" -o AuthorizedKeysFile="$HOME/project/id.pub" -o StrictModes=no'"#;

#[test]
fn git_clones_over_ssh() {
    each(TRANSPARENT, &["git", "ssh", "sshd"], |world| {
        world.scene.file("outside/sshd.sh", SSHD);
        let keys = r#"for key in id ../../outside/host_key; do
            test -f $key || unshare -r ssh-keygen -qt ed25519 -N "" -f $key; done"#;
        world.scene.host(&format!("OUTSIDE=../../outside; {keys}; {REPOSITORY}")).ok();
        let script = r#"export GIT_SSH_COMMAND="ssh -i $PWD/id -o StrictHostKeyChecking=accept-new"
            git clone -q git@web.test:www/repo.git ~/copy; cat ~/copy/file"#;
        let flags = "--allow-host web.test:22 --add-host web.test:127.0.0.1";
        assert_eq!(world.run(flags, script).ok(), "cloned");
    });
}

#[test]
fn pip_installs_from_an_index() {
    each(ALL, &["pip3"], |world| {
        let (scene, wheel) = (world.scene, "demo-1-py3-none-any.whl");
        scene.file("outside/www/simple/demo/index.html", format!("<a href=/{wheel}>{wheel}</a>"));
        scene.file("outside/demo.py", "print('installed')");
        for (name, text) in [
            ("METADATA", "Metadata-Version: 2.1\nName: demo\nVersion: 1\n"),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"),
            ("RECORD", ""),
        ] {
            scene.file(format!("outside/demo-1.dist-info/{name}"), text);
        }
        scene.host(&format!("cd ../../outside; python3 -m zipfile -c www/{wheel} demo*")).ok();
        let script = "pip3 --isolated install -q --disable-pip-version-check --cert ca.pem \
            -i https://web.test/simple -t ~/lib demo; python3 ~/lib/demo.py";
        assert_eq!(world.run(WEB, script).ok(), "installed");
    });
}

#[test]
fn npm_installs_from_a_registry() {
    each(ALL, &["npm", "tar"], |world| {
        let scene = world.scene;
        scene.file("outside/package/package.json", r#"{"name": "demo", "version": "1.0.0"}"#);
        scene.file("outside/package/index.js", "installed");
        scene.file(
            "outside/www/demo",
            r#"{"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
            {"name": "demo", "version": "1.0.0", "dist": {"tarball": "https://web.test/demo.tgz"}}}}"#,
        );
        scene.host("cd ../../outside; tar czf www/demo.tgz package").ok();
        let script = "npm install --no-audit --no-fund --no-update-notifier --cafile ca.pem \
            --registry https://web.test --prefix ~/app demo >&2; cat ~/app/node_modules/demo/index.js";
        assert_eq!(world.run(WEB, script).ok(), "installed");
    });
}

#[test]
fn node_fetches() {
    each(TRANSPARENT, &["node"], |world| {
        let script = r#"NODE_EXTRA_CA_CERTS=ca.pem node -e '
            fetch("https://web.test/hello").then(reply => reply.text()).then(console.log)'"#;
        assert_eq!(world.run(WEB, script).ok(), "hello");
    });
}

const JAVA_CLIENT: &str = r#"public class Get {
    public static void main(String[] args) throws Exception {
        var store = java.security.KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setCertificateEntry("ca", java.security.cert.CertificateFactory.getInstance("X.509")
            .generateCertificate(new java.io.FileInputStream("ca.pem")));
        var trust = javax.net.ssl.TrustManagerFactory.getInstance("PKIX");
        trust.init(store);
        var tls = javax.net.ssl.SSLContext.getInstance("TLS");
        tls.init(null, trust.getTrustManagers(), null);
        javax.net.ssl.HttpsURLConnection.setDefaultSSLSocketFactory(tls.getSocketFactory());
        java.net.URI.create("https://web.test/hello").toURL().openStream().transferTo(System.out);
    }
}"#;

#[test]
fn java_fetches() {
    each(TRANSPARENT, &["java", "javac"], |world| {
        world.scene.file("home/project/Get.java", JAVA_CLIENT);
        world.scene.host("test -f Get.class || javac -J-XX:TieredStopAtLevel=1 Get.java").ok();
        assert_eq!(world.run(WEB, "java -XX:TieredStopAtLevel=1 Get").ok(), "hello");
    });
}

#[test]
fn a_half_closed_socket_still_gets_its_answer() {
    each(ALL, &[], |world| {
        let program = r#"
import base64, os, socket, urllib.parse
if "HTTPS_PROXY" in os.environ:
    proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode())
    server = socket.create_connection((proxy.hostname, proxy.port))
    server.sendall(b"CONNECT web.test:7000 HTTP/1.1\r\nProxy-Authorization: Basic %s\r\n\r\n" % login)
    assert b" 200 " in server.recv(100)
else:
    server = socket.create_connection(("web.test", 7000))
server.sendall(bytes(3_000_000))
server.shutdown(socket.SHUT_WR)
print(server.makefile().read())"#;
        let flags = "--allow-host web.test:7000 --add-host web.test:127.0.0.1";
        assert_eq!(world.python(flags, program).ok(), "3000000");
    });
}
