//! `--allow-request`, and `--allow-host '*'`.

use crate::origin::each;
use crate::world::{self, ALL};

const TRY: &str = r#"try() { curl -s --path-as-is -o /dev/null -w '%{http_code} ' "$@" || true; }"#;

#[test]
fn only_matching_requests_arrive_and_they_arrive_as_they_were_sent() {
    each(ALL, &[], |world| {
        let flags = "--allow-host api.test --allow-request 'GET api.test/repos/me/**' --allow-request '* api.test/up/*'";
        for how in ["--http1.1 https", "--http2 https", "http"] {
            let script = format!(
                r#"{TRY}; at="{how}://api.test"
                try $at/repos/m%65/a?x=/../y; try -X PUT -d 1 $at/up/1; echo
                try -X DELETE $at/repos/me/a; try -I $at/repos/me/a; try $at/repos/you; try $at/up/1/2
                for path in ../you %2e%2e/you ..%2fyou '..;/you' /a; do try $at/repos/me/$path; done
                try -H 'X-HTTP-Method-Override: DELETE' $at/repos/me/a"#
            );
            assert_eq!(world.run(flags, &script).ok(), format!("200 200 \n{}", "403 ".repeat(10)));
            let arrived: Vec<_> =
                world.requests().iter().map(|it| it["target"].to_string()).collect();
            assert_eq!(arrived, [r#""/repos/m%65/a?x=/../y""#, r#""/up/1""#]);
        }
    });
}

#[test]
fn a_denial_names_the_rule_and_its_hint_can_be_granted() {
    each(&["native", "landlock"], &[], |world| {
        let (flags, script) =
            ("--allow-request 'GET api.test/a'", r#"curl -s -d 1 "https://api.test/it's?key=1""#);
        let ran = world.run(&format!("--json {flags}"), script).says("denied the request POST");
        let (result, hint) = (ran.json(), "--allow-request 'POST api.test/it%27s'");
        assert!(
            result["stdout"].as_str().unwrap().contains("allows only 'GET api.test/a'"),
            "{ran:#?}"
        );
        let denial = ["kind", "target", "hint"].map(|key| &result["denials"][0][key]);
        assert_eq!(denial, ["request", "POST api.test:443/it's", hint]);

        world.scene.host(&format!("$SBX_TEST_BIN allow {hint}")).ok();
        assert!(world.run(flags, script).ok().contains("users"));
        world.scene.host("$SBX_TEST_BIN allow --revoke").ok();
    });
}

#[test]
fn an_address_with_rules_cannot_be_reached_around_the_proxy() {
    each(ALL, &[], |world| {
        let script = format!(
            "{TRY}; try https://127.0.0.1/a; try https://127.0.0.1/b; try -k --noproxy '*' https://127.0.0.1/b"
        );
        assert!(
            world.run("--allow-request 'GET 127.0.0.1/a'", &script).ok().starts_with("200 403 ")
        );
        assert_eq!(world.requests().len(), 1);
    });
}

/// It answers at once at `/early`, hangs up after `/last`, and is leaving from `/leaving` on.
const ABRUPT: &str = r#"
const files = ["server.key", "server.pem"].map((name) => require("fs").readFileSync(`${process.env.OUTSIDE}/${name}`));
const server = require("http2").createSecureServer({key: files[0], cert: files[1], allowHTTP1: true}, (request, reply) => {
    if (request.url == "/early") return reply.writeHead(413).end("too large");
    if (request.url == "/long") return reply.writeHead(200, {"x-long": request.headers["x-long"]}).end();
    if (request.url == "/last") return reply.end(() => request.socket.end());
    if (request.url != "/leaving") return reply.end("stayed");
    request.stream.session.close();
    reply.write("one");
});
server.listen(8443, () => require("child_process").spawn("bash", ["-ec", process.argv[2]], {stdio: "inherit"}).on("exit", process.exit));
"#;

#[test]
fn an_early_answer_a_long_header_and_a_server_that_is_leaving_reach_the_client() {
    let client = r#"
const session = require("http2").connect("https://api.test:8443");
session.request({":path": "/leaving"}).once("data", () => {
    const report = (what) => (console.log(what), process.exit());
    session.request({":path": "/"}).on("error", (error) => report(/REFUSED_STREAM|GOAWAY/.test(error.message + error.code) || error));
});
"#;
    let idle = r#"
import http.client
server = http.client.HTTPSConnection("api.test", 8443)
server.request("GET", "/last")
server.getresponse().read()
# If the server hung up soon enough, the reply itself said that the connection ends.
assert server.sock is None or server.sock.recv(1) == b""
"#;
    each(&["native"], &["node", "python3"], |world| {
        world.scene.file("home/project/idle.py", idle);
        world.scene.file("outside/abrupt.js", ABRUPT);
        world.scene.file("home/project/client.js", client);
        let inside = format!(
            r#"{TRY}; truncate -s 20M large; at=https://api.test:8443
            for version in --http1.1 --http2; do for method in POST PUT; do try $version -H Expect: -X $method -T large $at/early; done; done
            try -H "X-Long: $(printf %020000d)" $at/long; python3 idle.py; node client.js"#
        );
        world.scene.file("home/project/inside.sh", inside);
        let run = "$BIN run --allow-request \"GET api.test:8443/**\" --allow-request \"POST api.test:8443/**\" bash -e inside.sh";
        assert_eq!(
            world.script(&format!("node $OUTSIDE/abrupt.js '{run}'")).ok(),
            "413 403 413 403 200 true"
        );
    });
}

#[test]
fn a_star_allows_every_public_host_and_no_private_one() {
    // The addresses are in the test's own namespace, where only the company's proxy answers for them.
    let proxy = "export {HTTPS_PROXY,http_proxy}=http://me:dummypw@127.0.0.1:3128";
    world::each(ALL, &[], |world| {
        let script =
            "for host in any.test 192.0.2.1 denied.test 10.0.0.1 inward.test any.test:8080; do
            curl -fs http://$host/hello || echo no; done";
        let ran = world.script(&format!(
            "{proxy}; run --allow-host '*' --deny-host denied.test -c '{script}'"
        ));
        let ran = ran
            .says("10.0.0.1:80")
            .says("resolves to 127.0.0.1")
            .says("--allow-host any.test:8080");
        assert_eq!(ran.ok(), "hello\nhello\nno\nno\nno\nno");
    });
}
