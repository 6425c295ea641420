//! Real clients trust the run's certificate with no set-up, and still trust the host's.

use std::process::Command;

use sbx_testkit::Run;

use crate::origin::{KEY, SECRET, each};
use crate::world::{ALL, World};

/// `client` sends the key to the URL in `$0`. One host is read, and the other only tunnelled to.
#[track_caller]
fn sends_the_key(world: &World<'_>, flags: &str, client: &str) {
    let flags = format!("{KEY} --allow-host other.test {flags}");
    world
        .run(
            &flags,
            &format!("for host in api other; do sh -ec '{client}' https://$host.test/; done"),
        )
        .ok();
    let logins = world.logins();
    assert!(
        logins.len() == 2 && logins[0] == SECRET && logins[1] != SECRET,
        "{client}: {logins:?}"
    );
}

#[test]
fn python_with_urllib_requests_and_httpx() {
    each(ALL, &[], |world| {
        for call in [
            "urllib.request as it; it.urlopen(it.Request(url, headers=key))",
            "requests; requests.get(url, headers=key)",
            "httpx; httpx.get(url, headers=key, timeout=None)",
        ] {
            let start =
                "import os, sys; url, key = sys.argv[1], dict(Authorization=os.environ['KEY'])";
            world.scene.file("home/project/inside.py", format!("{start}; import {call}"));
            sends_the_key(world, "", "python3.13 inside.py $0");
        }
    });
}

#[test]
fn node_and_java() {
    let java = r#"class Get { public static void main(String[] url) throws Exception {
        var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(url[0])).header("Authorization", System.getenv("KEY"));
        java.net.http.HttpClient.newHttpClient().send(request.build(), java.net.http.HttpResponse.BodyHandlers.discarding());
    } }"#;
    // Neither heeds the proxy variables that landlock needs.
    each(&["native"], &["node", "java", "javac"], |world| {
        world.scene.file(
            "home/project/get.js",
            "fetch(process.argv[2], {headers: {Authorization: process.env.KEY}})",
        );
        let mut variables = world.variables.to_vec();
        variables.push(("NODE_EXTRA_CA_CERTS", world.scene.text("outside/ca.pem")));
        sends_the_key(&World { variables: &variables, ..*world }, "", "node get.js $0");
        world.scene.file("home/project/Get.java", java);
        world.scene.host("javac Get.java").ok();
        sends_the_key(world, "", "java -Djavax.net.ssl.trustStorePassword=changeit Get $0");
    });
}

#[test]
fn go() {
    let program = r#"package main
import ("net/http"; "os")
func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.Header.Set("Authorization", os.Getenv("KEY"))
    if _, failure := http.DefaultClient.Do(request); failure != nil { panic(failure) }
}"#;
    each(&["native", "landlock"], &["go"], |world| {
        world.scene.file("home/project/get.go", program);
        world.scene.host("test -e get || go build get.go").ok();
        sends_the_key(world, "", "./get $0");
    });
}

#[test]
fn cargo_with_a_registrys_token() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run().ok();
    each(&["native", "landlock"], &[], |world| {
        let copy = "mkdir -p rust/bin rust/lib; cp -u $0/bin/cargo rust/bin; find $0/lib -maxdepth 1 -name 'lib[cosz]*' -exec cp -au {} rust/lib ';'";
        world.scene.command("sh").args(["-ec", copy, &sysroot]).run().ok();
        let script = "export CARGO_REGISTRIES_MINE_INDEX=sparse+https://api.test/index/ CARGO_REGISTRIES_MINE_TOKEN=$KEY
            rust/bin/cargo owner --list --registry mine some-crate";
        world.run(KEY, script).ok();
        assert_eq!(world.logins().pop().unwrap(), SECRET);
    });
}

#[test]
fn git_and_gh_with_a_github_token_that_reads_one_repository_and_then_writes_it() {
    each(ALL, &["git"], |world| {
        let bare = "cd ../../outside; rm -rf git; for name in app other; do git init -q --bare git/me/$name.git; done";
        world.scene.host(bare).ok();
        let token = "--github-token env:TOKEN --secret-host GITHUB_TOKEN=github.com --secret-host GH_TOKEN=api.github.com";
        let reading = "--allow-request 'GET github.com/me/app.git/**' --allow-request 'POST github.com/me/app.git/git-upload-pack'";
        let run = |flags: &str, script: &str| {
            world.scene.file("home/project/inside.sh", script);
            world
                .script(&format!("TOKEN=ghp_Dummy0123456789 run {token} {flags} bash -e inside.sh"))
        };
        let push = "git clone -q git@github.com:me/app.git ~/app; cd ~/app; env | grep -q Dummy0 && exit 3
            git -c user.name=T -c user.email=t@example.com commit -q --allow-empty -m pushed; git push -q origin HEAD";
        run(reading, push)
            .exits(1)
            .says("--allow-request 'POST github.com/me/app.git/git-receive-pack'");
        run(reading, "git ls-remote https://github.com/me/other.git").exits(128).says("403");
        world.requests();

        run("", &format!("{push}; gh api user")).ok();
        assert_eq!(
            world.scene.host("git -C ../../outside/git/me/app.git log --format=%s").ok(),
            "pushed"
        );
        let logins = world.logins();
        let basic = "Basic eC1hY2Nlc3MtdG9rZW46Z2hwX0R1bW15MDEyMzQ1Njc4OQ==";
        assert_eq!(logins[logins.len() - 2..], [basic, "token ghp_Dummy0123456789"]);
    });
}
