//! Container images from a real registry.

use sbx_testkit::Run;
use serde_json::json;

use crate::registry::{LOGIN, Registry, Server, has_saved_image, make_keys};
use crate::world::World;

const FACTS: &str = "echo $(id -u):$(id -g) $USER $HOME $PWD $GREETING $PATH; [ ! -e /sbin/apk ]";
const OF_IMAGE: &str = "1234:5678 app /app /app hello /opt/bin:/bin";

fn facts(world: &World, flags: &str) -> String {
    world.line(&format!("run {flags} -c")).arg(FACTS).run().ok()
}

fn with_tokens(world: &World, tokens: &Server, more: &str) -> Registry {
    let (realm, bundle) = (&tokens.url, world.text("outside/cert.pem"));
    let auth = format!(
        "auth: {{token: {{realm: {realm}/token, service: t, issuer: t, rootcertbundle: {bundle}}}}}"
    );
    Registry::start(world, &format!("{auth}\n{more}"))
}

fn configure_docker(world: &World, settings: serde_json::Value) {
    world.file("home/.docker/config.json", settings.to_string());
}

#[test]
fn an_images_variables_folder_and_user_apply_unless_overridden() {
    for world in World::all().filter(has_saved_image) {
        world.sbx("image build saved --from ../../outside/image.tar").ok();
        assert_eq!(facts(&world, "--image saved"), OF_IMAGE);
        let own = facts(&world, "--image saved --user root --workdir /w -e GREETING=mine");
        assert_eq!(own, "0:0 root /root /w mine /opt/bin:/bin");
        world.sbx("run --image saved touch /workspace/file /app/file").ok();
        world.sbx("run --image saved --user bob id").refuses(&["no user \"bob\"", "/etc/passwd"]);
        world.sbx("workspace create w --image saved").ok();
        world.within("w", "echo bob:x:7:8::/:/bin/sh >>/etc/passwd").ok();
        world.sbx("workspace fork w fork").ok();
        assert_eq!(world.sbx("run -w fork --user bob id -u").ok(), "7");
    }
}

#[test]
fn a_reference_is_pulled_once_in_any_format_and_then_needs_no_registry() {
    let world = World::new();
    if !has_saved_image(&world) {
        return;
    }
    let registry = Registry::start(&world, "");
    let zstd = registry.push(&world, "zstd", "--format oci --dest-compress-format zstd");
    let manifest =
        world.host(&format!("skopeo inspect --raw --tls-verify=false docker://{zstd}")).ok();
    assert!(manifest.contains("tar+zstd"), "{manifest}");
    let pulled = world.sbx(&format!("image pull {zstd} mine --json")).exits(0).json();
    assert_eq!(facts(&world, "--image mine"), OF_IMAGE);

    let (digest, size) = (format!("sha256:{}", pulled["sha256"].as_str().unwrap()), manifest.len());
    let architecture = world.host("dpkg --print-architecture").ok();
    let entry = |digest: &str, architecture: &str| {
        json!({"mediaType": "application/vnd.oci.image.manifest.v1+json",
        "digest": digest, "size": size, "platform": {"os": "linux", "architecture": architecture}})
    };
    let list = json!({"schemaVersion": 2, "manifests": [entry(&digest, "s390x"), entry(&digest, &architecture)]});
    let mut put = world.command("curl");
    put.args([
        "-fsX",
        "PUT",
        "-H",
        "Content-Type: application/vnd.oci.image.index.v1+json",
        "-d",
        &list.to_string(),
    ]);
    put.arg(format!("http://{}/v2/team/app/manifests/list", registry.address)).run().ok();

    let references = [zstd.replace(":zstd", ":list"), zstd.replace(":zstd", &format!("@{digest}"))];
    world.sbx("image rm mine").ok();
    for reference in &references {
        world.sbx(&format!("explain --image {reference}")).exits(0).says("first run");
        world.sbx(&format!("run --image {reference} id")).exits(0).says("pulling");
    }
    assert_eq!(world.data("images/layers").read_dir().unwrap().count(), 2);
    world.sbx(&format!("image pull {zstd}x")).refuses(&["404", "the tag"]);
    world.sbx(&format!("image pull {zstd} --max-size 1k")).refuses(&["1024 bytes"]);
    drop(registry);
    world.sbx(&format!("image pull {}", references[0])).refuses(&["refused"]);
    references.iter().for_each(|it| assert_eq!(facts(&world, &format!("--image {it}")), OF_IMAGE));
}

#[test]
fn each_kind_of_dockers_logins_gets_a_token() {
    let world = World::new();
    if !has_saved_image(&world) {
        return;
    }
    let tokens = Server::of_tokens(&world);
    let registry = with_tokens(&world, &tokens, "");
    let (pull, host) =
        (format!("image pull {}", registry.push(&world, "1", "")), registry.address.as_str());
    world.sbx(&pull).refuses(&["anonymous", &format!("docker login {host}")]);
    let helper = format!(
        "#!/bin/sh\n[ $1.$(cat) = get.{host} ] && echo '{}'",
        json!({"Username": "ann", "Secret": "dummy"})
    );
    world.script("bin/docker-credential-test", &helper);
    for settings in [
        json!({"auths": {host: {"auth": LOGIN}}}),
        json!({"auths": {format!("https://{host}/v2/"): {"username": "ann", "password": "dummy"}}}),
        json!({"auths": {host: {"identitytoken": "refresh-me"}}}),
        json!({"auths": {host: {}}, "credsStore": "test"}),
        json!({"credHelpers": {host: "test"}, "credsStore": "absent"}),
    ] {
        configure_docker(&world, settings);
        tokens.take_requests();
        world.sbx(&pull).ok();
        let asked = tokens.take_requests();
        assert!(
            asked.len() == 1 && asked[0].contains("scope=repository%3Ateam%2Fapp%3Apull"),
            "{asked:?}"
        );
    }
    configure_docker(
        &world,
        json!({"auths": {"other.test": {"auth": LOGIN}, host: {"username": "ann", "password": "wrong"}}}),
    );
    assert!(!world.sbx(&pull).refuses(&["your login"]).stderr.contains("wrong"));
    configure_docker(&world, json!({"credsStore": "absent"}));
    world.sbx(&pull).exits(125).says("docker-credential-absent").says("without a login");
}

#[test]
fn a_redirect_gets_no_token_and_is_retried_and_verified() {
    let world = World::new();
    if !has_saved_image(&world) {
        return;
    }
    let tokens = Server::of_tokens(&world);
    with_tokens(&world, &tokens, "").push(&world, "1", "");
    let thief = Server::start(|_| ("200 OK".into(), br#"{"token":"x"}"#.into()));
    let (data, mood, realm) =
        (world.text("outside/registry"), world.path("outside/mood"), thief.url.clone());
    let mut count = 0;
    let blobs = Server::start(move |request| {
        let mut body =
            std::fs::read(format!("{data}{}", request.split(' ').nth(1).unwrap())).unwrap();
        count += 1;
        let status = match &*std::fs::read_to_string(&mood).unwrap() {
            "asking" => format!("401 No\r\nWWW-Authenticate: Bearer realm=\"{realm}\""),
            "lying" if body.len() > 10_000 => {
                body[9] ^= 1;
                "200 OK".into()
            }
            _ if count % 2 == 1 => "503 Busy".into(),
            _ => "200 OK".into(),
        };
        (status, body)
    });
    let redirect = format!(
        "middleware: {{storage: [{{name: redirect, options: {{baseurl: {}}}}}]}}",
        blobs.url
    );
    let registry = with_tokens(&world, &tokens, &redirect);
    configure_docker(&world, json!({"auths": {&registry.address: {"auth": LOGIN}}}));
    let pull = |mood: &str| {
        world.file("outside/mood", mood);
        world.sbx(&format!("image pull {}/team/app:1 app", registry.address))
    };
    pull("asking").refuses(&["401"]);
    assert!(thief.take_requests().is_empty());
    pull("lying").refuses(&["has SHA-256"]);
    pull("busy").ok();
    assert_eq!(facts(&world, "--image app"), OF_IMAGE);
    let requests = blobs.take_requests();
    assert!(
        requests.len() > 6 && !requests.concat().to_lowercase().contains("authorization"),
        "{requests:?}"
    );
}

#[test]
fn a_registry_with_tls_and_passwords_needs_a_trusted_certificate() {
    // `dummy`, under bcrypt.
    const PASSWORDS: &str = "ann:$2b$04$abcdefghijklmnopqrstuuPmwPtG4.O38q16.6pKijY2q7.1K/7xu\n";
    let world = World::new();
    if !has_saved_image(&world) {
        return;
    }
    make_keys(&world);
    let passwords = world.file("outside/htpasswd", PASSWORDS);
    let [certificate, key] = ["outside/cert.pem", "outside/key.pem"].map(|it| world.text(it));
    let settings = format!(
        "http: {{tls: {{certificate: {certificate}, key: {key}}}}}\nauth: {{htpasswd: {{realm: t, path: {}}}}}",
        passwords.display()
    );
    let registry = Registry::start(&world, &settings);
    let pull = format!("image pull {}", registry.push(&world, "1", ""));
    world.sbx(&pull).refuses(&["SSL_CERT_FILE"]);
    let trusting = || world.line(&pull).env("SSL_CERT_FILE", &certificate).run();
    trusting().refuses(&["docker login"]);
    configure_docker(&world, json!({"auths": {&registry.address: {"auth": LOGIN}}}));
    trusting().ok();
}
