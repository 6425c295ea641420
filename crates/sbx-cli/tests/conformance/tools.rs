//! Real tools, with no flags.

use std::process::Command;

use sbx_testkit::{Run, has_programs};

use crate::case::Need::{Distinct, HostTools, Kept, Mounts, OneShot};
use crate::case::{Case, conform};

/// Puts this Rust toolchain under the fake home, and a packed dependency in cargo's cache there.
fn install_rust(case: &Case) {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run().ok();
    let toolchain = case.dir("home/.rustup/toolchains/stable");
    let copy = "mkdir $1/bin; for part in bin/cargo bin/rustc lib; do cp -al $0/$part $1/$part 2>/dev/null || { rm -rf $1/$part; cp -a $0/$part $1/$part; }; done";
    Command::new("sh").args(["-ec", copy, &sysroot]).arg(&toolchain).run().ok();
    case.prepend_path(&toolchain.join("bin"));

    case.file(
        "home/dep-1.0.0/Cargo.toml",
        "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2021'",
    );
    case.file("home/dep-1.0.0/src/lib.rs", "pub const WORD: &str = \"linked\";");
    let registry = case.dir("home/.cargo/registry/mirror");
    let sum = case.host("cd ~; tar czf .cargo/registry/mirror/dep-1.0.0.crate dep-1.0.0; openssl sha256 -r .cargo/registry/mirror/*.crate").ok();
    case.file(
        registry.join("index/3/d/dep"),
        format!(
            r#"{{"name":"dep","vers":"1.0.0","deps":[],"features":{{}},"cksum":"{}"}}"#,
            &sum[..64]
        ),
    );
    let config = format!(
        "source.crates-io.replace-with = 'mirror'\nsource.mirror.local-registry = {registry:?}\nregistry.token = 'dummy-secret'"
    );
    case.file("home/.cargo/config.toml", config);
    case.file("home/.cargo/credentials.toml", "registry.token = 'dummy-secret'");
}

#[test]
fn cargo_builds_offline_from_the_warm_cache_and_leaves_it_unchanged() {
    if !has_programs(&["cc", "openssl"]) {
        return;
    }
    conform(&[Mounts, OneShot], |case| {
        install_rust(case);
        case.file(
            "home/project/Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep = '1'",
        );
        case.file("home/project/src/main.rs", "fn main() { println!(\"{}\", dep::WORD) }");
        let before = case.host("find ~/.cargo | sort").ok();
        case.line(&[]).args(["--", "cargo", "build", "--offline"]).run().ok();
        assert_eq!(case.host("target/debug/app").ok(), "linked");
        assert_eq!(case.host("find ~/.cargo | sort").ok(), before);
        case.run(&[], "test -e ~/.cargo/credentials.toml || grep -r dummy-secret ~/.cargo").fails();
    });
}

#[test]
fn cargo_rebuilds_nothing_in_the_next_run() {
    if !has_programs(&["cc", "openssl"]) {
        return;
    }
    conform(&[Kept("file_read"), HostTools, Distinct], |case| {
        install_rust(case);
        case.file(
            "home/project/Cargo.toml",
            "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep = '1'",
        );
        case.file("home/project/src/lib.rs", "pub use dep::WORD;");
        // Cargo looks above the project, where only mounts can put the file without its token.
        let config = case.text("home/.cargo/config.toml");
        if !case.has_mounts() {
            let denials = case.result(&[], "cargo build --offline")["denials"].to_string();
            assert!(denials.contains(&format!("--read {config}")), "{denials}");
        }
        case.host(&format!("grep -v token {config} > draft; mv draft {config}")).ok();
        case.host_shell(&[], "cargo fetch --offline").run().ok();
        let build = || case.run(&[], "cargo build --offline").exits(0).stderr;
        assert!(build().contains("Compiling dep"));
        let again = build();
        assert!(!again.contains("Compiling"), "{again}");
    });
}

#[test]
fn npm_installs_a_package_and_its_script_runs_confined() {
    if !has_programs(&["npm", "node"]) {
        return;
    }
    conform(&[Kept("file_read"), HostTools, Distinct], |case| {
        let key = case.file("home/.ssh/id_ed25519", "dummy-secret");
        case.dir("home/.npm");
        case.file("home/project/package.json", "{}");
        case.file(
            "home/package/package.json",
            r#"{"name": "pkg", "version": "1.0.0", "scripts": {"postinstall": "node after.js"}}"#,
        );
        let after = format!(
            "require('fs').writeFileSync('seen', require('child_process').execSync('echo child; cat {} || true'))",
            key.display()
        );
        case.file("home/package/after.js", after);
        case.host("tar czf pkg.tgz -C ~ package").ok();
        case.run(&[], "npm install --offline --no-audit --no-update-notifier ./pkg.tgz").ok();
        assert_eq!(case.read("home/project/node_modules/pkg/seen"), "child\n");
        assert_eq!(
            case.host("ls -A ~/.npm; cd ~/package; node after.js; cat seen").ok(),
            "child\ndummy-secret"
        );
    });
}

#[test]
fn a_venv_made_inside_takes_a_wheel_and_works_on_the_host() {
    if !has_programs(&["python3"]) {
        return;
    }
    conform(&[Mounts, Distinct], |case| {
        case.file("wheel/word.py", "WORD = 'installed'");
        case.file(
            "wheel/word-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: word\nVersion: 1\n",
        );
        case.file(
            "wheel/word-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        case.file("wheel/word-1.dist-info/RECORD", "");
        case.host("cd ../../wheel; python3 -m zipfile -c ~/project/word-1-py3-none-any.whl *").ok();
        case.run(&[], "python3 -m venv venv && venv/bin/pip install -q --no-index ./*.whl").ok();
        assert_eq!(
            case.host("venv/bin/python -c 'import word; print(word.WORD)'").ok(),
            "installed"
        );
    });
}

#[test]
fn python_pools_managers_and_asyncio_work() {
    const PROGRAM: &str = "
import asyncio, multiprocessing
async def child():
    process = await asyncio.create_subprocess_exec('echo', 'async', stdout=-1)
    return (await process.communicate())[0].decode().strip()
if __name__ == '__main__':
    with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
        print(list(manager.list(pool.map(abs, [-1, -2]))), asyncio.run(child()))
";
    if has_programs(&["python3"]) {
        conform(&[Kept("file_read"), HostTools], |case| {
            case.file("home/project/main.py", PROGRAM);
            assert_eq!(case.run(&[], "python3 main.py").ok(), "[1, 2] async");
        });
    }
}

#[test]
fn everyday_commands_work() {
    if !has_programs(&["cc", "awk"]) {
        return;
    }
    conform(&[Kept("file_read"), HostTools], |case| {
        case.file("home/project/main.c", "int main() { return 0; }");
        let script = "set -e; cc main.c; ./a.out; test -f $(mktemp); cat <(echo one) | awk '{ print $1 }'; (echo two > /dev/stdout) | cat";
        let ran = case.run(&[], script);
        assert_eq!((ran.stderr.clone(), ran.ok()), (String::new(), "one\ntwo".into()));
        if case.has_mounts() {
            let name = case.host("id -un 2>/dev/null || true").ok();
            let name = if name.parse::<u32>().is_ok() { "tester" } else { &name };
            assert_eq!(
                case.run(&[], "whoami; id -un; ls -l main.c | awk '{ print $3 }'").ok(),
                [name; 3].join("\n")
            );
        }
    });
}

#[test]
fn java_compiles_and_knows_its_host() {
    if has_programs(&["java"]) {
        conform(&[Mounts, Distinct], |case| {
            let main = "class Main { public static void main(String[] args) throws Exception { System.out.println(java.net.InetAddress.getLocalHost() + \" \" + new java.security.SecureRandom().nextInt(1)); } }";
            case.file("home/project/Main.java", main);
            assert_eq!(case.run(&[], "java Main.java").ok(), "sbx/127.0.0.1 0");
        });
    }
}

#[test]
fn a_tool_on_path_runs_but_cannot_be_changed() {
    conform(&[Kept("file_write"), HostTools], |case| {
        case.file("home/tool/lib/word", "found");
        let tool = case.script("home/tool/bin/tool", "#!/bin/sh\ncat \"${0%/*}/../lib/word\"\n");
        case.prepend_path(tool.parent().unwrap());
        assert_eq!(
            case.run(&[], &format!("tool && ! touch {}/new", case.text("home/tool/bin"))).ok(),
            "found"
        );
        assert_ne!(case.run(&["--no-toolchains"], "tool").code, 0);
    });
}
