//! Mirrors that misbehave, pinned versions, proxies and certificates.

use std::time::Duration;

use sbx_rootfs::ErrorKind::{Checksum, Download, Invalid, TooLarge};

use crate::mirror::{FILE, FOLDER, Fault, Mirror, index, sha256};
use crate::support::Scratch;
use crate::tarball::Tarball;

#[test]
fn a_bad_download_publishes_nothing() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    for (fault, kind, cause) in [
        (Fault::Altered, Checksum, "has SHA-256"),
        (Fault::Longer, Checksum, "larger than"),
        (Fault::Cut, Download, "cut short"),
        (Fault::CutWithoutLength, Download, "cut short"),
        (Fault::Status(404), Download, "404"),
    ] {
        mirror.fail(&[fault]);
        scratch.assert_refused(scratch.build(&mirror.recipe()), kind, cause);
    }
    mirror.fail(&[Fault::Stall]);
    let impatient = mirror.recipe().timeout(Duration::from_millis(300));
    scratch.assert_refused(scratch.build(&impatient), Download, "timed out");
    scratch.assert_refused(scratch.build(&mirror.recipe().max_size(1000)), TooLarge, "1000 bytes");
}

#[test]
fn only_failures_that_may_pass_are_retried() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    mirror.fail(&[Fault::Status(404)]);
    scratch.assert_refused(scratch.build(&mirror.recipe().retries(2)), Download, "404");
    mirror.fail(&[Fault::Cut, Fault::Status(503)]);
    scratch.build(&mirror.recipe().retries(2)).unwrap();
    assert_eq!(mirror.requests(FILE), 4);
}

#[test]
fn the_index_is_checked_and_may_be_saved_by_any_editor() {
    let tarball = Tarball::alpine(b"").gzip();
    let (scratch, mirror) = (Scratch::new(), Mirror::serving(&tarball));
    let (path, good) = (format!("{FOLDER}/latest-releases.yaml"), index(&tarball));
    for (text, cause) in [
        ("<html>sign in</html>".to_owned(), "no valid file"),
        (good.replace(FILE, "../../x"), "no valid file"),
        (good.replace(&sha256(&tarball), "../../x"), "no valid sha256"),
    ] {
        mirror.put(&path, text.as_bytes());
        scratch.assert_refused(scratch.build(&mirror.recipe()), Download, cause);
    }
    mirror.put(&path, format!("\u{feff}{}", good.replace('\n', "\r\n")).as_bytes());
    assert_eq!(scratch.build(&mirror.recipe()).unwrap().sha256(), Some(&*sha256(&tarball)));
}

#[test]
fn a_branch_or_an_older_release_can_be_pinned() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    let (newest, older) = (Tarball::alpine(b"new").gzip(), Tarball::alpine(b"old").gzip());
    let (folder, file) = (FOLDER.replace("latest-stable", "v3.24"), FILE.replace(".2-", ".1-"));
    mirror.put(&format!("{folder}/latest-releases.yaml"), index(&newest).as_bytes());
    mirror.put(&format!("{folder}/{FILE}"), &newest);
    mirror.put(&format!("{folder}/{file}"), &older);
    let sum = format!("{}  {file}\n", sha256(&older));
    mirror.put(&format!("{folder}/{file}.sha256"), sum.as_bytes());
    for (version, content) in [("3.24", "new"), ("3.24.1", "old")] {
        let image = scratch.build(&mirror.recipe().version(version)).unwrap();
        assert_eq!(crate::support::read(&image, "bin/busybox"), content);
    }
}

#[test]
fn a_kept_download_is_reused_only_while_it_is_intact() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    scratch.build(&mirror.recipe()).unwrap();
    let image = scratch.build(&mirror.recipe()).unwrap();
    assert_eq!(mirror.requests(FILE), 1);
    let kept = scratch.path().join("store/downloads").join(image.sha256().unwrap());
    std::fs::write(kept, "rot").unwrap();
    scratch.build(&mirror.recipe()).unwrap();
    assert_eq!(mirror.requests(FILE), 2);
}

#[test]
fn the_proxy_variables_choose_the_route() {
    let (mirror, proxy) = (Mirror::new(), Mirror::new());
    let url = proxy.origin.replace("//", "//user:dummy@");
    let build = |variables: &[(&str, &str)]| {
        let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
        Scratch::new().build(&mirror.recipe().proxy_variables(variables))
    };
    build(&[("HTTP_PROXY", &url)]).unwrap();
    assert_eq!((mirror.requests(FILE), proxy.requests(FILE)), (0, 1));
    assert_eq!(proxy.requests("dXNlcjpkdW1teQ=="), 2, "user:dummy, for the index and the tarball");
    build(&[("https_proxy", &url)]).unwrap();
    build(&[("http_proxy", &url), ("NO_PROXY", "localhost, 127.0.0.1")]).unwrap();
    assert_eq!((mirror.requests(FILE), proxy.requests(FILE)), (2, 1));

    let error = build(&[("all_proxy", &url.replace("http", "socks5"))]).unwrap_err();
    assert!(error.kind() == Invalid && !error.to_string().contains("dummy"), "{error}");
}

#[cfg(feature = "tls")]
#[test]
fn https_trusts_the_systems_certificates_and_no_others() {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use crate::support::{child, child_words, succeed, works};

    if let Some(words) = child_words() {
        let built = Scratch::new().build(&crate::mirror::recipe(&words[0]));
        return println!("{:?}", built.map(|image| image.alpine_version().map(String::from)));
    }
    needs!("openssl", works(Command::new("openssl").arg("version")));
    let scratch = Scratch::new();
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.args(arguments.split(' ')).current_dir(scratch.path()).stderr(Stdio::null());
        command
    };
    for name in ["server", "other"] {
        assert!(works(&mut openssl(&format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
             -keyout {name}.key -out {name}.pem"
        ))));
    }
    let (folder, tarball) = (scratch.path().join(&FOLDER[1..]), Tarball::alpine(b"").gzip());
    std::fs::create_dir_all(&folder).unwrap();
    for (name, body) in [(FILE, &tarball[..]), ("latest-releases.yaml", index(&tarball).as_bytes())]
    {
        let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len());
        std::fs::write(folder.join(name), [head.as_bytes(), body].concat()).unwrap();
    }

    let mut server = openssl("s_server -HTTP -accept 127.0.0.1:0 -cert server.pem -key server.key");
    let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map_while(Result::ok);
    let origin = lines.find_map(|line| Some(format!("https://{}", line.strip_prefix("ACCEPT ")?)));
    let outcomes = std::panic::catch_unwind(|| {
        ["server.pem", "other.pem"].map(|trusted| {
            let mut build = child(&[], &[origin.as_deref().unwrap()]);
            succeed(
                build.env_remove("SSL_CERT_DIR").env("SSL_CERT_FILE", scratch.path().join(trusted)),
            )
        })
    });
    server.kill().unwrap();
    server.wait().unwrap();
    let [trusted, untrusted] = outcomes.unwrap();
    assert!(trusted.contains("Ok(Some(\"3.24.2\"))"), "{trusted}");
    assert!(untrusted.contains("invalid peer certificate"), "{untrusted}");
    assert!(untrusted.contains("SSL_CERT_FILE"), "{untrusted}");
}

#[cfg(not(feature = "tls"))]
#[test]
fn https_is_refused_without_tls() {
    let (scratch, mirror) = (Scratch::new(), Mirror::new());
    let recipe = mirror.recipe().mirror(mirror.origin.replace("http", "https"));
    scratch.assert_refused(scratch.build(&recipe), Invalid, "no TLS");
}
