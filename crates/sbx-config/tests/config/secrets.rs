use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::Command;

use sbx_config::{Error, ErrorKind, SecretResolver, github_variables};
use sbx_policy::Origin;

use crate::{Scratch, as_saved};

fn resolve(scratch: &Scratch, source: &str) -> Result<OsString, Error> {
    let variables =
        [("TOKEN".into(), "hunter2".into()), ("HOME".into(), scratch.path("home").into())];
    let (project, origin) = (scratch.path("project"), Origin::File("sbx.toml:1".into()));
    let source = source.replace('@', scratch.root.to_str().unwrap()).parse()?;
    SecretResolver::new(&project, &variables).resolve(&source, &origin, |name| Ok(name.into()))
}

#[test]
fn each_source_gives_its_value() {
    let scratch = Scratch::new();
    for source in ["store:hunter2", "env:TOKEN", "cmd:echo $TOKEN"] {
        assert_eq!(resolve(&scratch, source).unwrap(), "hunter2");
    }
    for bytes in as_saved("hunter2\n") {
        scratch.write("project/token", bytes);
        assert_eq!(resolve(&scratch, "file:@/project/token").unwrap(), "hunter2");
    }
    assert_eq!(resolve(&scratch, "cmd:pwd -P").unwrap(), scratch.path("home"));
}

#[test]
fn an_unresolved_secret_is_an_error_that_holds_no_value() {
    let scratch = Scratch::new();
    for (source, expected) in [
        ("hunter2", "does not say where"),
        ("env:GONE", "env:GONE (sbx.toml:1): the variable is not set"),
        ("file:@/gone", "does not exist"),
        ("cmd:echo hunter2; exit 3", "exit status: 3"),
        ("cmd:true", "it is empty"),
        ("cmd:printf 'hunter2\\0'", "NUL"),
        ("cmd:while :; do printf %9999s hunter2; done", "larger than 1 MiB"),
    ] {
        let error = resolve(&scratch, source).unwrap_err().to_string();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_file_secret_follows_no_link_in_the_project() {
    let scratch = Scratch::new();
    let private = scratch.write("home/private", "dummy");
    for link in ["project/token", "sbx/token"] {
        symlink(&private, scratch.path(link)).unwrap();
    }
    symlink(scratch.path("home"), scratch.path("project/dir")).unwrap();
    for source in ["file:@/project/token", "file:@/project/dir/private"] {
        assert_eq!(resolve(&scratch, source).unwrap_err().kind(), ErrorKind::Forbidden);
    }
    assert_eq!(resolve(&scratch, "file:@/sbx/token").unwrap(), "dummy");
}

#[test]
fn git_puts_the_token_into_github_addresses_and_keeps_earlier_settings() {
    if Command::new("git").arg("--version").output().is_err() {
        assert!(std::env::var_os("SBX_TEST_NO_SKIP").is_none(), "needs git");
        let name = "git_puts_the_token_into_github_addresses_and_keeps_earlier_settings";
        return writeln!(std::io::stderr(), "SKIPPED {name}: needs git").unwrap();
    }
    let scratch = Scratch::new();
    let variables = github_variables("du/mmy".as_ref(), Some("1".as_ref())).unwrap();
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.envs([("GIT_CONFIG_KEY_0", "user.name"), ("GIT_CONFIG_VALUE_0", "Dev")]);
        let output = git.envs(variables.clone()).current_dir(&scratch.root).args(args).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    // `--get-url` only prints the rewritten address.
    for address in ["https://github.com/a/b", "git@github.com:a/b"] {
        let rewritten = git(&["ls-remote", "--get-url", address]);
        assert_eq!(rewritten, "https://x-access-token:du%2Fmmy@github.com/a/b\n");
    }
    assert_eq!(git(&["config", "user.name"]), "Dev\n");
    assert!(variables.contains(&("GH_TOKEN".into(), "du/mmy".into())));
    assert!(github_variables("t".as_ref(), Some("x".as_ref())).is_err());
}
