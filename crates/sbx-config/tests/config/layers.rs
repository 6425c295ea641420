use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use sbx_config::{Setting, Variable};
use sbx_policy::{ContainerSource, Engine, Network, Origin, Policy, Workdir};

use crate::{EVERY_KEY, Scratch, as_saved, everything};

#[test]
fn no_files_and_empty_files_give_the_default_policy() {
    for scratch in [Scratch::new(), Scratch::with("", "\u{feff}# nothing\r\n")] {
        let config = scratch.sources().load().unwrap();
        let policy = config.select(None).unwrap().preview();
        assert_eq!(policy, Policy::builder(scratch.path("project")).build());
    }
}

#[test]
fn every_key_of_version_1_reaches_the_policy() {
    let scratch = Scratch::new();
    let config = scratch.load("all.toml", EVERY_KEY).unwrap();
    let policy = |name| config.select(Some(name)).unwrap().preview().unwrap();
    let dev = policy("dev");
    let limits = dev.limits();
    assert_eq!(limits.timeout, Some(Duration::from_secs(90)));
    assert_eq!((limits.memory, limits.cpus, limits.pids), (Some(512 << 20), Some(1.5), Some(256)));
    let sizes = [limits.tmp_size, limits.max_output, limits.max_file_size];
    assert_eq!(sizes, [1 << 30, 2 << 20, 100 << 20].map(Some));
    assert_eq!(dev.engines(), [Engine::Native.into(), Engine::Bwrap.into()]);
    assert!(dev.grants_ssh_agent() && dev.allows_nested() && !dev.exposes_toolchains());
    let egress = dev.egress();
    assert_eq!([egress.allowed().len(), egress.denied().len(), egress.pins().len()], [2, 1, 1]);
    assert_eq!(
        (egress.host_ports()[0].get(), egress.published()[1].host_port().get()),
        (5432, 8080)
    );
    let (_, value, origin) = dev.env().find(|(name, ..)| *name == "RETRIES").unwrap();
    assert_eq!(value.unwrap(), "3");
    assert_eq!(scratch.short(&origin.to_string()), "project/all.toml:28");

    let build = policy("build");
    assert_eq!(
        (build.name(), build.image(), build.limits()),
        ("build", Some("node:20-alpine"), limits)
    );
    assert_eq!(build.cache_volumes().unwrap().fallback_scope.as_deref(), Some("base"));
    let dockerfile = ContainerSource::Dockerfile(scratch.path("project/ci/Dockerfile"));
    assert_eq!(policy("custom").container_source(), Some(&dockerfile));
    assert!(matches!(policy("inline").container_source(), Some(ContainerSource::Inline(_))));
    assert!(matches!(policy("services").container_source(), Some(ContainerSource::Compose { .. })));
    assert!(policy("mac").is_lenient() && policy("mac").is_read_only());

    let dev = config.select(None).unwrap();
    assert_eq!(dev.get("secret").unwrap().len(), 2);
    assert_eq!(scratch.values(&dev, "secret.KEY"), ["file:home/key"]);
    assert_eq!(scratch.values(&dev, "hide-glob"), ["*.pem", "home/notes/**/*.key"]);
    assert!(
        dev.get("github_token").unwrap().len() == 1
            && !dev.cow()
            && config.select(Some("custom")).unwrap().cow()
    );
}

#[test]
fn each_path_option_becomes_its_own_rule_and_the_file_is_protected() {
    let scratch = Scratch::new();
    let text = "read='/r'\nwrite='/w'\ncache='/c'\nhide='/h'\nprotect='/p'\ndevice='/d'\n\
                socket='/s'\nbind=['/a:/b', '/x:/y:rw']\nhide_glob='*.k'\nworkdir='/src'\n\
                strict=true\nwaive='cpus'";
    let config = scratch.load("a.toml", text).unwrap();
    let file = scratch.path("project/a.toml");
    let at = |line| Origin::File(format!("{}:{line}", file.display()).into());
    let mut expected = Policy::builder(scratch.path("project")).origin(at(1)).read("/r");
    expected = expected.origin(at(2)).write("/w").origin(at(3)).cache("/c");
    expected = expected.origin(at(4)).hide("/h").origin(at(5)).protect("/p");
    expected = expected.origin(at(6)).device("/d").origin(at(7)).socket("/s");
    expected = expected.origin(at(8)).bind("/a", "/b").bind_writable("/x", "/y");
    expected = expected.origin(at(9)).hide_glob("*.k").workdir(Workdir::At("/src".into()));
    expected = expected.strict(true).waive(sbx_policy::Guarantee::Cpus);
    expected = expected.origin(Origin::Default("it configures the sandbox")).protect(&file);
    assert_eq!(config.select(None).unwrap().preview(), expected.build());
}

#[test]
fn later_layers_win_and_lists_add_up() {
    let scratch = Scratch::with(
        "pids = 9\ncpus = 9\nmemory = '9m'\ntimeout = 9\ntmp_size = '9m'\nhide = 'a'",
        "cpus = 8\nmemory = '8m'\ntimeout = 8\ntmp_size = '8m'\nhide = 'b'",
    );
    let sources =
        scratch.sources().stored("web", "memory = '7m'\ntimeout = 7\ntmp_size = 7\nhide = 'c'");
    let sources =
        sources.variables([("SBX_TIMEOUT", "6"), ("SBX_TMP_SIZE", "6"), ("SBX_HIDE", "d:~/e")]);
    let flags = [Setting::TmpSize(5), Setting::Hide("f".into()), Setting::HideGlob("~/*.k".into())];
    let config = sources.flags(flags).load().unwrap();
    let shown = config.select(None).unwrap().show();
    let lines = shown.iter().map(|s| scratch.short(&format!("{} {} {}", s.key, s.value, s.origin)));
    let expected = [
        "cpus 8.0 sbx.toml:1",
        "hide project/a sbx/config.toml:6",
        "hide project/b sbx.toml:5",
        "hide project/c web:4",
        "hide d SBX_HIDE",
        "hide home/e SBX_HIDE",
        "hide f flag",
        "hide_glob home/*.k flag",
        "memory 7m web:1",
        "pids 9 sbx/config.toml:1",
        "timeout 6s SBX_TIMEOUT",
        "tmp_size 5 flag",
    ];
    assert_eq!(lines.collect::<Vec<_>>(), expected);
}

#[test]
fn options_that_exclude_each_other_are_settled_across_layers() {
    let scratch =
        Scratch::with("allow_host = 'a.test'\nread_only = true\nimage = 'x'", "cow = true");
    let config = scratch.sources().load().unwrap();
    assert!(!config.select(None).unwrap().cow());

    let docker = Setting::Engine(vec![Engine::Docker.into()]);
    let flags =
        [Setting::Net(Network::Host), Setting::Cow(true), Setting::Dockerfile("D".into()), docker];
    let config = scratch.sources().flags(flags).load().unwrap();
    let selection = config.select(None).unwrap();
    let policy = selection.preview().unwrap();
    assert!(selection.cow() && !policy.is_read_only() && policy.image().is_none());
    assert_eq!(policy.network(), Network::Host);
}

#[test]
fn values_from_flags_and_variables_are_never_shown() {
    let flags = [
        Setting::Env(Variable::set("A", "hunter2")),
        Setting::Secret("B=cmd:echo hunter2".parse().unwrap()),
    ];
    let variables = [("SBX_ENV", "C=hunter2"), ("SBX_GITHUB_TOKEN", "cmd:X=hunter2 y")];
    let config = Scratch::new().sources().variables(variables).flags(flags).load().unwrap();
    let shown = config.select(None).unwrap().show();
    assert_eq!(shown.len(), 4);
    assert!(!format!("{shown:?} {config:?}").contains("hunter2"));
}

#[test]
fn variables_that_are_not_options_are_left_alone() {
    let scratch = Scratch::with("[sandbox.dev]", "");
    let others = ["SBX", "SBX_HOME", "SBX_SECRET_KEY", "SBX_TEST_NO_SKIP"].map(|name| (name, "1"));
    let sources = scratch.sources().variables(others).variables([("SBX_NET", "")]);
    assert_eq!(sources.load().unwrap().select(None).unwrap().show(), []);

    let path = OsStr::from_bytes(b"/caf\xe9");
    let sources =
        scratch.sources().variables([("SBX_READ", path), ("SBX_SANDBOX", "dev".as_ref())]);
    let policy = sources.load().unwrap().select(None).unwrap().preview();
    let expected = Policy::builder(scratch.path("project")).origin(Origin::File("SBX_READ".into()));
    assert_eq!(policy, expected.read(path).name("dev").build());

    let error = scratch.sources().variables([("SBX_ENGNIE", "bwrap")]).load().unwrap_err();
    assert_eq!(error.to_string(), r#"SBX_ENGNIE: unknown option "engnie"; did you mean "engine"?"#);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_spelled() {
    let scratch = Scratch::new();
    let loaded = |bytes: &[u8]| everything(&scratch.load("a.toml", bytes).unwrap());
    let clean = loaded(EVERY_KEY.as_bytes());
    for bytes in as_saved(EVERY_KEY) {
        assert_eq!(loaded(&bytes), clean);
    }
    for (tidy, typed) in [
        ("\"512m\"", "'512MiB'"),
        ("\"512m\"", "'512M'"),
        ("\"90s\"", "90"),
        ("[\"native\", \"bwrap\"]", "'Native, BubbleWrap'"),
        ("[\"/opt/data\"]", "'/opt/data/'"),
        ("[5432]", "'5432'"),
        ("strict = true", "strict = 'True'"),
        ("RETRIES = 3", "RETRIES = '3'"),
    ] {
        assert!(EVERY_KEY.contains(tidy));
        assert_eq!(loaded(EVERY_KEY.replace(tidy, typed).as_bytes()), clean, "{typed}");
    }
}

#[test]
fn paths_and_anchored_patterns_start_at_the_files_folder() {
    let scratch = Scratch::new();
    let config =
        scratch.load("c[i]/a.toml", "read = './x'\nhide_glob = ['k/*.pem', '*.key']").unwrap();
    let selection = config.select(None).unwrap();
    assert_eq!(scratch.values(&selection, "read"), ["project/c[i]/x"]);
    assert_eq!(scratch.values(&selection, "hide_glob"), ["project/c[[]i[]]/k/*.pem", "*.key"]);
}

#[test]
fn the_schema_keeps_every_key_of_the_first_format() {
    let schema: serde_json::Value = serde_json::from_str(&sbx_config::json_schema()).unwrap();
    let config = Scratch::new().load("a.toml", EVERY_KEY).unwrap();
    let shown =
        config.sandboxes().into_iter().flat_map(|name| config.select(Some(name)).unwrap().show());
    let is_defined = |key: &&str| schema["definitions"].get(key).is_some();
    let undefined: Vec<_> = shown.map(|shown| shown.key).filter(|key| !is_defined(key)).collect();
    assert!(undefined.iter().all(|key| *key == "default"), "{undefined:?}");
}
