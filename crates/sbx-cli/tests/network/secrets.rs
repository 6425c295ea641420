//! `--secret-host`: where the value goes, and that it does not come back.

use sbx_testkit::Ran;

use crate::origin::{KEY, SECRET, each};
use crate::world::{self, ALL};

/// In a script: `get` is curl with the key.
const GET: &str = r#"get() { curl -sS -H "Authorization: $KEY" "$@"; }"#;

#[track_caller]
fn without_secret(ran: Ran) -> Ran {
    assert!(!format!("{}{}", ran.stdout, ran.stderr).contains(&SECRET[9..]), "{ran:#?}");
    ran
}

#[test]
fn the_value_goes_into_the_headers_for_its_host_and_nowhere_else() {
    each(ALL, &[], |world| {
        let script = format!(
            r#"{GET}; exec 3>&1 > /dev/null; echo $KEY >&3
            get --http1.1 https://api.test/; get --http2 -H "X-Key: a $KEY b" -d $KEY https://api.test/$KEY?$KEY
            curl -sS -u me:$KEY https://api.test/
            get http://api.test/; get https://other.test/; get --location-trusted https://api.test/elsewhere"#
        );
        // The second host is only tunnelled to, or is read too.
        for other in ["--allow-host other.test", "--allow-request '* other.test/**'"] {
            let stand_in = without_secret(world.run(&format!("{KEY} {other}"), &script)).ok();
            assert!(stand_in.starts_with("sk-") && stand_in.len() == SECRET.len(), "{stand_in}");
            let requests = world.requests();
            let logins: Vec<_> =
                requests.iter().map(|it| &it["headers"]["authorization"]).collect();
            let basic = "Basic bWU6c2stZHVtbXkvMDEyMzQ1Njc4OWFiY2RlZg==";
            assert_eq!(logins, [SECRET, SECRET, basic, &stand_in, &stand_in, SECRET, &stand_in]);
            assert_eq!([&requests[0]["version"], &requests[1]["version"]], ["1.1", "2"]);
            assert_eq!(requests[1]["headers"]["x-key"], format!("a {SECRET} b"));
            assert_eq!(requests[1]["target"], format!("/{stand_in}?{stand_in}"));
            assert_eq!(requests[1]["body"], stand_in);
        }
    });
}

#[test]
fn the_dialled_name_the_tls_name_and_the_host_header_must_agree() {
    each(ALL, &[], |world| {
        let script = format!(
            r#"{GET}; try() {{ get -ko /dev/null -w '%{{http_code}} ' "$@" 2> /dev/null || true; }}
            for version in --http1.1 --http2; do try $version -H 'Host: other.test' https://api.test/; done
            try -H 'Host: api.test:444' https://api.test/
            try --http1.1 --request-target https://other.test/ https://api.test/
            try --connect-to ::api.test -H 'Host: api.test' https://other.test/
            try --connect-to ::api.test -H 'Host: api.test' https://192.0.2.1/
            try --connect-to ::other.test https://api.test/
            try -X CONNECT --http1.1 https://api.test/"#
        );
        let ran = world.run(&format!("{KEY} --allow-host other.test"), &script);
        assert_eq!(
            ran.says("names another host").says("dial it by its name").ok(),
            "403 403 403 403 403 403 000 403 "
        );
        assert!(world.requests().is_empty());
    });
}

#[test]
fn a_server_that_echoes_the_value_hands_back_the_stand_in() {
    each(ALL, &[], |world| {
        let script = format!(
            r#"{GET}; basic="Basic $(printf me:$KEY | base64)"
            for version in --http1.1 --http2; do
                [ $(get $version -i https://api.test/echo | grep -cF $KEY) = 2 ]
                [ $(get $version https://api.test/bytewise) = $KEY ]
                [ $(get $version --compressed https://api.test/gzip) = $KEY ]
                [ "$(curl -sS $version -u me:$KEY https://api.test/echo)" = "$basic" ]
                get $version https://api.test/encoded | base64 -d
                get $version -I https://api.test/br | grep -q 200
                get $version https://api.test/br | grep -q 'was kept out'
                get $version -I https://api.test/echo | grep -q 'length: {}'
            done
            get -i -H 'TE: trailers' https://api.test/trailer | grep -qF "x-echo: $KEY""#,
            SECRET.len()
        );
        without_secret(world.run(KEY, &script)).says("compressed").ok();
        assert!(
            world
                .logins()
                .iter()
                .all(|login| login == SECRET || login.starts_with("Basic bWU6c2stZHVt"))
        );
    });
}

#[test]
fn events_and_websocket_messages_pass_at_once_and_are_searched() {
    let program = r#"
import os, httpx, websockets.sync.client
key = os.environ["KEY"]
for is_http2 in [False, True]:
    with httpx.Client(http2=is_http2, headers={"Authorization": key}, timeout=None) as client:
        with client.stream("GET", "https://api.test/events") as reply:
            lines = filter(None, reply.iter_lines())
            assert next(lines) == "data: one"
            client.get("https://api.test/release")
            assert list(lines) == ["data: " + key]
headers = {"Authorization": key}
with websockets.sync.client.connect("wss://api.test/socket", additional_headers=headers, max_size=None, open_timeout=None, proxy=os.environ.get("HTTPS_PROXY")) as socket:
    for text in ["sk-", "x" * 300, "x" * (2**20 - 10)]:
        socket.send(text)
        assert socket.recv() == text + key
"#;
    each(ALL, &[], |world| {
        world.scene.file("home/project/inside.py", program);
        assert_eq!(world.run(KEY, "python3.13 inside.py").exits(0).stderr, "");
        assert_eq!(world.logins(), [SECRET; 5]);
    });
}

#[test]
fn a_rotated_secret_is_picked_up_and_the_old_one_still_searched_for() {
    each(&["native"], &[], |world| {
        for source in ["file:$OUTSIDE/key", "\"cmd:cat $OUTSIDE/key\"", "store:key"] {
            let script = format!(
                r#"rotate() {{ echo $1 > $OUTSIDE/key; $BIN secret set key < $OUTSIDE/key; }}
                rotate $REAL; trap '$BIN stop box' EXIT
                $BIN start box --secret KEY={source} --secret-host KEY=api.test
                inside() {{ $BIN exec box -c '{GET}; '"$1"; }}
                inside 'get -f https://api.test/current'
                rotate sk-dummy-of-another-length-0123456789abcdef
                inside 'get https://api.test/current; get -f https://api.test/current; get https://api.test/bytewise'
                inside "curl -sS -H 'Authorization: $REAL' https://api.test/echo"
                rm $OUTSIDE/key; $BIN secret rm key
                inside 'get -o /dev/null https://api.test/'"#
            );
            let ran = without_secret(world.script(&script)).exits(0);
            assert_eq!(
                ran.stderr.contains("cannot get the secret"),
                !source.contains("cmd:"),
                "{ran:#?}"
            );
            assert!(world.logins().pop().unwrap().contains("another-length"));
        }
    });
}

#[test]
fn a_script_that_the_sandbox_may_have_changed_is_not_run_again() {
    each(&["native"], &[], |world| {
        world.scene.file("outside/key", "another");
        for (flags, script) in [
            ("--secret 'KEY=cmd:sh key.sh'", "project/key.sh"),
            ("--secret 'KEY=cmd:sh ~/project/key.sh'", "project/key.sh"),
            ("--secret 'KEY=cmd:sh $HOME/proj*/key.sh'", "project/key.sh"),
            ("--secret 'KEY=cmd:sh ~/tools/key.sh' --write ~/tools", "tools/key.sh"),
        ] {
            let file = world.scene.file(format!("home/{script}"), "echo $REAL\n");
            let script = format!(
                "{GET}; echo 'touch $OUTSIDE/ran' >> {file:?}; get https://api.test/current{{,}}"
            );
            world
                .run(&format!("{flags} --secret-host KEY=api.test"), &script)
                .says("is not fetched again")
                .ok();
            assert!(!world.scene.path("outside/ran").exists());
            assert_eq!(world.logins(), [SECRET; 2]);
        }
    });
}

#[test]
fn two_secrets_that_start_out_equal_are_rotated_apart() {
    each(&["native"], &[], |world| {
        let script = r#"echo $REAL | tee ~/a > ~/b; trap '$BIN stop box' EXIT
            $BIN start box --secret A=file:~/a --secret-host A=api.test --secret B=file:~/b --secret-host B=other.test
            echo sk-only-for-the-first > ~/a
            $BIN exec box -c 'curl -s -H "Authorization: $A" https://api.test/; curl -s -H "Authorization: $B" https://other.test/'"#;
        world.script(script).ok();
        assert_eq!(world.logins(), ["sk-only-for-the-first", SECRET]);
    });
}

#[test]
fn the_server_is_verified_as_the_host_would_also_behind_its_proxy() {
    world::each(ALL, &[], |world| {
        let fetch = |host: &str, address: &str| {
            format!(
                "REAL={SECRET} run --secret KEY=env:REAL --secret-host KEY={host} --add-host {host}:{address} \
                 curl -sSk --fail-with-body https://{host}/hello"
            )
        };
        let proxy = "HTTPS_PROXY=http://me:dummypw@127.0.0.1:3128";
        for (proxy, address) in [("", "127.0.0.1"), (proxy, "192.0.2.1")] {
            // This server's certificate is its own authority.
            let trusting = |host| {
                world.script(&format!("SSL_CERT_FILE=$PWD/ca.pem {proxy} {}", fetch(host, address)))
            };
            assert_eq!(trusting("web.test").ok(), "hello");
            trusting("misnamed.test").fails().says("not valid for name");
            let untrusted = world.script(&format!("{proxy} {}", fetch("web.test", address)));
            assert!(
                untrusted
                    .fails()
                    .says("UnknownIssuer")
                    .says("502")
                    .stdout
                    .contains("SSL_CERT_FILE")
            );
        }
    });
}

#[test]
fn a_client_with_its_own_certificates_is_named() {
    each(&["native"], &[], |world| {
        let script = "curl -s --cacert $0 --capath / https://api.test/; s=$?; until [ -e told ]; do sleep 0.01; done; exit $s";
        let watch = "2>&1 | while read -r line; do echo $line; touch told; done";
        let told =
            world.script(&format!("run {KEY} -- sh -c '{script}' $SSL_CERT_FILE {watch}")).ok();
        assert!(
            told.contains("does not trust the certificate") && told.contains("SSL_CERT_FILE"),
            "{told}"
        );
    });
}
