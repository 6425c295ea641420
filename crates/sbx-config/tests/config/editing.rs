use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use sbx_config::{Bind, Setting, Variable, merge_stored, set};

use crate::{Scratch, as_saved, read};

#[test]
fn set_keeps_comments_and_writes_natural_types() {
    let file = Scratch::new();
    let file = file.write("sbx/config.toml", "# mine\ntimeout = 5 # short\nstrict = true\n");
    set(&file, "timeout", &["30s"]).unwrap();
    set(&file, "strict", &[]).unwrap();
    set(&file, "hide", &[".env"]).unwrap();
    set(&file, "sandbox.dev.read-only", &["true"]).unwrap();
    set(&file, "sandbox.dev.host_port", &["80", "443"]).unwrap();
    set(&file, "sandbox.dev.env.VERSION", &["1.10"]).unwrap();
    let expected = "# mine\ntimeout = \"30s\" # short\nhide = [\".env\"]\n\n[sandbox.dev]\n\
                    read_only = true\nhost_port = [80, 443]\nenv = { VERSION = \"1.10\" }\n";
    assert_eq!(read(&file), expected);
    set(&file, "sandbox.dev", &[]).unwrap();
    assert!(!read(&file).contains("dev"));
}

#[test]
fn an_invalid_change_leaves_the_file_alone() {
    let scratch = Scratch::new();
    let file = scratch.write("sbx/config.toml", "# mine\npids = 5\n");
    for (key, value) in
        [("pid", "1"), ("pids", "many"), ("default", "gone"), ("pids.a", "1"), ("", "1")]
    {
        assert!(set(&file, key, &[value]).is_err(), "{key}");
    }
    assert!(set(&file, "pid", &[]).is_err());
    assert_eq!(read(&file), "# mine\npids = 5\n");
    assert_eq!(fs::read_dir(scratch.path("sbx")).unwrap().count(), 1);
}

#[test]
fn set_saves_utf8_and_keeps_the_line_ends_the_mode_and_a_users_link() {
    let scratch = Scratch::new();
    let (real, link) = (scratch.write("home/dot.toml", ""), scratch.path("sbx/config.toml"));
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    for bytes in &as_saved("# é\n")[2..] {
        fs::write(&real, bytes).unwrap();
        set(&link, "pids", &["2"]).unwrap();
        assert_eq!(read(&real), "# é\r\npids = 2\r\n");
    }
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    symlink(&real, scratch.path("project/sbx.toml")).unwrap();
    assert!(set(&scratch.path("project/sbx.toml"), "pids", &["3"]).is_err());
}

#[test]
fn edits_at_once_all_land() {
    let scratch = Scratch::new();
    let file = &scratch.path("new/config.toml");
    std::thread::scope(|scope| {
        for number in 0..8 {
            scope.spawn(move || set(file, &format!("env.V{number}"), &["x"]).unwrap());
        }
    });
    assert_eq!(read(file).matches("\"x\"").count(), 8);
}

#[test]
fn flags_merge_into_a_stored_policy() {
    let scratch = Scratch::new();
    scratch.write("home/data/a", "");
    let cwd = scratch.path("home");
    let variable = |value| Setting::Env(Variable::set("A", value));
    let first = [Setting::Memory(1 << 30), Setting::Hide(".env".into()), variable("1")];
    let second = [
        Setting::Memory(1536),
        Setting::Read("./data".into()),
        Setting::Hide(".env".into()),
        Setting::Bind(Bind::new("~/x", "/x", true)),
        Setting::Env(Variable::inherit("B")),
        variable("2=\"\n"),
    ];
    let text = merge_stored(&merge_stored("", &first, &cwd).unwrap(), &second, &cwd).unwrap();
    assert_eq!(merge_stored(&text, &[], &cwd).unwrap(), text);
    let config = scratch.sources().stored("web", text).load().unwrap();
    let shown = config.select(None).unwrap().show();
    let values: Vec<_> = shown.iter().map(|shown| scratch.short(&shown.value)).collect();
    let bind = r#"{ host = "home/x", guest = "/x", read_only = false }"#;
    assert_eq!(values, [bind, "B", "A=2=\"\\n", "project/.env", "1536", "home/data"]);
}

#[test]
fn what_is_not_utf8_cannot_be_stored() {
    let bytes = OsStr::from_bytes(b"/hunter\xff");
    let refusal = |flag| merge_stored("", &[flag], Path::new("/")).unwrap_err().to_string();
    assert!(
        refusal(Setting::Read(bytes.into())).starts_with("read \"/hunter\u{fffd}\" is not UTF-8")
    );
    assert!(refusal(Setting::Env(Variable::set("A", bytes))).starts_with("env \"A\" is not UTF-8"));
}
