use crate::{PROJECT_FILE, inside, project, sbx};

#[test]
fn a_file_as_people_save_it_gives_the_same_settings() {
    let clean =
        "engine = 'native'\nmemory = '512m'\ntimeout = 90\nhide = ['a']\nenv = { N = '1' }\n";
    let scene = project(clean);
    let expected = sbx(&scene, "config show").ok();
    assert_eq!(expected.lines().count(), 5);
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let loose =
        "engine = 'Native'\nmemory = '512MiB'\ntimeout = '90s'\nhide = 'a/'\nenv = { N = 1 }";
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, windows.into_bytes(), loose.into()] {
        scene.file(PROJECT_FILE, bytes);
        assert_eq!(sbx(&scene, "config show").ok(), expected);
    }
    scene.file(PROJECT_FILE, "");
    assert_eq!(inside(&scene, "", "echo fine").ok(), "fine");
}

#[test]
fn a_mistake_stops_the_run_and_is_located() {
    let deep = format!("hide = {}{}", "[".repeat(5000), "]".repeat(5000));
    let large = "# padding\n".repeat(110_000);
    let cases: [(&str, &[&str]); 6] = [
        ("\nread_onyl = true", &["sbx.toml:2", "read_onyl", "read_only"]),
        ("memory = 'lots'", &["sbx.toml:1", "lots"]),
        ("[sandbox.a]\nextends = 'b'\n[sandbox.b]\nextends = 'a'", &["a -> b"]),
        ("[step.a]\nrun = ':'\nneeds = 'b'\n[step.b]\nrun = ':'\nneeds = 'a'", &["a -> b -> a"]),
        (&deep, &["sbx.toml:1"]),
        (&large, &["1 MiB"]),
    ];
    for (file, words) in cases {
        let scene = project(file);
        inside(&scene, "", "touch ran").refuses(words);
        assert!(!scene.project().join("ran").exists());
    }
}

#[test]
fn runaway_aliases_are_refused() {
    let scene = project("");
    let levels = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    scene.file("home/project/v.yaml", format!("a0: &a0 [x]\n{}", levels.collect::<String>()));
    sbx(&scene, "steps --config v.yaml").refuses(&["v.yaml"]);
}
