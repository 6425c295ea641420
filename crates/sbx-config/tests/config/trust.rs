use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use sbx_config::{ErrorKind, Setting, Sources};
use sha2::{Digest, Sha256};

use crate::Scratch;

fn sources(scratch: &Scratch) -> Sources {
    let hooks = scratch.path("project/githooks");
    scratch.sources().guarded(move || Some(vec![hooks.clone()]))
}

fn is_refused(sources: Sources) -> bool {
    sources
        .load()
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Forbidden, "{error}"))
        .is_err()
}

#[test]
fn a_found_file_may_tighten() {
    for (user, project) in [
        ("", "hide = ['.env', '~/x']\nhide_glob = '*.pem'\nprotect = 'src'\ndeny_host = 'a.test'"),
        ("", "read_only = true\nwrite = 'target'\ncache = 'build'\nread = 'docs'"),
        ("", "read_only = true\n[sandbox.a]\nread_only = false"),
        ("", "engine = 'bwrap'\nstrict = true\ncow = true\nno_toolchains = true"),
        ("", "env.RUST_LOG = 'info'\nworkdir = '/workspace'\nssh_agent = false\ntimeout = 5"),
        ("", "default = 'a'\n[sandbox.a]\n[step.b]\nrun = 'make'\nsandbox = 'a'"),
        ("net = 'host'\nmemory = '1g'", "net = 'off'\nmemory = '512m'"),
        ("allow_host = 'a.test'", "allow_host = 'a.test'"),
        ("hide = 'private'", "write = 'target'"),
        ("[sandbox.tight]\nread_only = true", "default = 'tight'"),
        ("default = 'a'\n[sandbox.a]\nnet = 'host'", "default = 'b'\n[sandbox.b]\nextends = 'a'"),
    ] {
        assert!(!is_refused(sources(&Scratch::with(user, project))), "{project}");
    }
}

#[test]
fn whatever_widens_is_refused_until_trusted() {
    let alone = [
        "read = '/opt'",
        "read = '../home'",
        "read = 'a/../../home'",
        "write = '~/x'",
        "cache = '/var/x'",
        "bind = 'bin:/usr/bin'",
        "device = '/dev/kvm'",
        "socket = 'a.sock'",
        "ssh_agent = true",
        "allow_nested = true",
        "lenient = true",
        "net = 'host'",
        "allow_host = 'a.test'",
        "add_host = 'a.test:192.0.2.1'",
        "host_port = 1",
        "publish = 1",
        "pass_env = 'A*'",
        "env = ['TOKEN']",
        "env.LD_PRELOAD = 'x'",
        "env.https_proxy = 'x'",
        "secret.A = 'cmd:x'",
        "secret.A = 'file:x'",
        "github_token = 'env:A'",
        "engine = 'landlock'",
        "engine = 'bwrap,clean-env'",
        "waive = 'network'",
        "image = 'x'",
        "dockerfile = 'x'",
        "dockerfile_inline = 'FROM x'",
        "compose = 'x'",
        "service = 'x'",
        "cache_volumes = '/x'",
        "workdir = '/usr/bin'",
        "max_output = '1t'",
        "write = '.git/hooks'",
        "write = 'sub/.git'",
        "write = 'sbx.toml'",
        "cache = '.envrc'",
        "write = 'githooks/pre-commit'",
        "[sandbox.unused]\nnet = 'host'",
        "[step.a]\nrun = 'x'\nenv = 'TOKEN'",
    ];
    let over_the_user = [
        ("read_only = true", "read_only = false"),
        ("read_only = true", "write = 'target'"),
        ("read_only = true", "[step.a]\nrun = 'x'\nread_only = false"),
        ("hide = 'private'", "read = 'private/key'"),
        ("hide_glob = 'priv*'", "read = 'private/key'"),
        ("protect = 'src'", "write = 'src/a'"),
        ("cache = '../project/src'", "write = 'src/a'"),
        ("cow = true", "cow = false"),
        ("strict = true", "strict = false"),
        ("no_toolchains = true", "no_toolchains = false"),
        ("engine = 'docker'", "engine = 'native'"),
        ("engine = 'bwrap'", "engine = 'auto'"),
        ("timeout = 5", "timeout = 6"),
        ("memory = 5", "memory = 6"),
        ("cpus = 5", "cpus = 6"),
        ("pids = 5", "pids = 6"),
        ("tmp_size = 5", "tmp_size = 6"),
        ("max_output = 5", "max_output = 6"),
        ("max_file_size = 5", "max_file_size = 6"),
        ("env.REGISTRY = 'mine'", "env.REGISTRY = 'theirs'"),
        ("[sandbox.wide]\nnet = 'host'", "default = 'wide'"),
        ("[sandbox.wide]\nnet = 'host'", "[sandbox.a]\nextends = 'wide'"),
        ("[sandbox.wide]\nnet = 'host'", "[step.a]\nrun = 'x'\nsandbox = 'wide'"),
        ("[sandbox.wide]\nnet = 'host'\n[sandbox.b]\nextends = 'wide'", "default = 'b'"),
        ("default = 'a'\n[sandbox.a]\nhide = 'x'", "default = 'b'\n[sandbox.b]"),
        ("default = 'a'\n[sandbox.a]\ncow = true", "[sandbox.a]\ncow = false"),
    ];
    for (user, project) in alone.map(|project| ("", project)).into_iter().chain(over_the_user) {
        let scratch = Scratch::with(user, project);
        scratch.write("project/src/a", "");
        assert!(is_refused(sources(&scratch)), "{user} / {project}");
        assert!(!sources(&scratch).trust().unwrap().requests().is_empty());
        assert!(!is_refused(sources(&scratch)), "{user} / {project}");
    }
}

#[test]
fn a_sandbox_that_the_user_names_cannot_be_loosened_or_replaced() {
    let user = "[sandbox.base]\nhide = 'x'\n[sandbox.locked]\nextends = 'base'\ntimeout = 5";
    let config = Scratch::with(user, "timeout = 60").sources().load().unwrap();
    assert!(config.select(None).is_ok());
    assert_eq!(config.select(Some("locked")).unwrap_err().kind(), ErrorKind::Forbidden);

    let project = "sandbox.locked.extends = 'a'\n[sandbox.a]\n[step.s]\nrun = 'x'\nsandbox = 'a'";
    let scratch = Scratch::with(user, project);
    let config = scratch.sources().load().unwrap();
    assert_eq!(scratch.values(&config.select(Some("locked")).unwrap(), "hide"), ["project/x"]);
    assert!(config.select_step(config.steps(&[]).unwrap()[0], Some("locked")).is_err());
}

#[test]
fn a_grant_in_the_project_cannot_undo_a_flag_or_follow_a_link() {
    let scratch = Scratch::with("", "write = 'src/out'");
    assert!(!is_refused(sources(&scratch)));
    assert!(is_refused(scratch.sources()), "what git runs is unknown");
    for flag in
        [Setting::ReadOnly(true), Setting::Hide("./src".into()), Setting::Protect(".".into())]
    {
        assert!(is_refused(sources(&scratch).flags([flag])));
    }
    symlink(scratch.path("home"), scratch.path("project/src")).unwrap();
    assert!(is_refused(sources(&scratch)));
}

#[test]
fn a_protected_file_cannot_be_granted_by_the_name_that_it_links_to() {
    for (link, target) in [(".envrc", "tools/run"), (".vscode/tasks.json", "../tools/run")] {
        let scratch = Scratch::with("", "write = 'tools/run'");
        scratch.write("project/tools/run", "");
        scratch.write("project/.vscode/other", "");
        assert!(!is_refused(sources(&scratch)));
        symlink(target, scratch.path("project").join(link)).unwrap();
        assert!(is_refused(sources(&scratch)), "{link}");
    }
}

#[test]
fn trust_holds_for_one_content_at_one_real_path() {
    let scratch = Scratch::with("", "\nnet = 'host'");
    let error = scratch.sources().load().unwrap_err();
    assert!(error.message().ends_with("\n  sbx.toml:2: net = host"), "{error}");
    assert!(!is_refused(scratch.sources().config_file(scratch.path("project/sbx.toml"))));

    assert_eq!(scratch.sources().trust().unwrap().file(), scratch.path("project/sbx.toml"));
    assert_eq!(
        fs::metadata(scratch.path("sbx/trust")).unwrap().permissions().mode() & 0o777,
        0o700
    );
    let at =
        |dir| Sources::new(scratch.path(dir)).trust_dir(scratch.path("sbx/trust")).project_file();
    symlink("project", scratch.path("link")).unwrap();
    scratch.write("copy/sbx.toml", "\nnet = 'host'");
    assert!(!is_refused(at("link")) && is_refused(at("copy")));

    scratch.write("project/sbx.toml", "\nnet = 'host' ");
    assert!(is_refused(at("project")));
    at("project").trust().unwrap();
    assert_eq!([at("project").revoke(), at("project").revoke()], [Ok(true), Ok(false)]);
    assert!(is_refused(at("project")));
}

#[test]
fn records_of_version_1_open_and_newer_ones_are_refused() {
    const RECORD: &str = include_str!("../../../../fixtures/formats/trust-v1");
    let scratch = Scratch::with("", "net = \"host\"\n");
    scratch.sources().trust().unwrap();
    let record = fs::read_dir(scratch.path("sbx/trust")).unwrap().next().unwrap().unwrap().path();
    let file = scratch.path("project/sbx.toml").canonicalize().unwrap();
    assert!(record.ends_with(format!("{:x}", Sha256::digest(file.as_os_str().as_encoded_bytes()))));
    fs::write(&record, RECORD).unwrap();
    assert!(!is_refused(scratch.sources()));
    fs::write(&record, &RECORD[..30]).unwrap();
    assert!(is_refused(scratch.sources()));
    fs::write(&record, RECORD.replace("trust 1", "trust 2")).unwrap();
    assert!(scratch.sources().load().unwrap_err().message().contains("format version 2"));
}

#[test]
fn a_found_file_must_be_a_regular_one() {
    let scratch = Scratch::new();
    let file = scratch.path("project/sbx.toml");
    let check = || {
        for error in [scratch.sources().load().unwrap_err(), scratch.sources().trust().unwrap_err()]
        {
            assert!(error.message().contains("is a link, a folder or a special file"), "{error}");
        }
    };
    symlink(scratch.write("home/private", "dummy secret"), &file).unwrap();
    check();
    fs::remove_file(&file).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&file).status().unwrap().success());
    check();
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    check();
}
