use crate::Scratch;

#[test]
fn a_mistake_gets_its_line_its_text_and_a_remedy() {
    let scratch = Scratch::new();
    for (text, expected) in [
        ("\nhid = 'x'", r#"a.toml:2: unknown key "hid"; did you mean "hide"?"#),
        (
            "[sandbox.a]\nallow-host = 'x'",
            r#":2: unknown key "allow-host"; did you mean "allow_host"?"#,
        ),
        ("[step.a]\nrun = 'x'\nneed = 'b'", r#":3: unknown key "need"; did you mean "needs"?"#),
        ("bind = [{ host = 'a', gest = '/b' }]", r#"unknown key "gest"; did you mean "guest"?"#),
        ("memory = 'lots'", r#":1: memory: "lots" is not a size"#),
        ("host_port = [\n1,\n70000]", ":3: host_port:"),
        ("timeout = [1]", "write a single value"),
        ("\n\ntimeout = 30s", "in `timeout = 30s`"),
        ("hide = '*.pem'", "use hide_glob"),
        ("hide = '$HOME/x'", "write ~"),
        ("hide_glob = '[a'", ":1: hide_glob: \"[a\" is not a glob"),
        ("image = 'a'\ndockerfile = 'b'", ":2: dockerfile is given together with image"),
        ("sandbox = 'dev'", "write default = \"dev\""),
        ("default = 'dve'\n[sandbox.dev]", r#":1: unknown sandbox "dve"; did you mean "dev"?"#),
        ("[sandbox.a]\nextends = 'b'\n[sandbox.b]\nextends = 'a'", "cycle: a -> b -> a"),
        ("[sandbox.'a b']", "cannot name a sandbox"),
        ("[step.a]\ntimeout = 1", "add the key `run`"),
        ("later = 1\nversion = 2", "format version 2, and this sbx reads version 1"),
        ("\"\\u001b[2J\" = 1", r#"unknown key "\u{1b}[2J""#),
    ] {
        let refusal = scratch.refusal("a.toml", text);
        assert!(refusal.contains(expected), "{text}: {refusal}");
    }
    assert!(scratch.refusal("a.toml", b"\n# caf\xe9").contains(":2: the text is not UTF-8"));
    assert!(!scratch.refusal("a.toml", "secret = { A = 'hunter2' }").contains("hunter2"));
}

#[test]
fn a_huge_or_deep_file_is_refused() {
    let scratch = Scratch::new();
    assert!(scratch.load("a.toml", "#".repeat(1 << 20)).is_ok());
    assert!(scratch.refusal("a.toml", "#".repeat((1 << 20) + 1)).contains("larger than 1 MiB"));
    // The TOML parser has a limit of its own.
    for (depth, words) in [(65, "more than 64 deep"), (100_000, "recursion")] {
        let lists = format!("hide = {}{}", "[".repeat(depth), "]".repeat(depth));
        for text in [lists, format!("{}a = 1", "a.".repeat(depth))] {
            let refusal = scratch.refusal("a.toml", text);
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}

#[test]
fn a_named_file_must_exist() {
    let scratch = Scratch::new();
    let error = scratch.sources().config_file(scratch.path("gone.toml")).load().unwrap_err();
    assert!(error.message().ends_with("gone.toml\" does not exist"));
}
