//! `cargo xtask dist`: one static binary with its man pages and completions, in an archive and
//! in a Debian package, and in the packages for Python and Node.

mod clients;
mod deb;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace;

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "bash-completion/completions/sbx"),
    ("zsh", "zsh/site-functions/_sbx"),
    ("fish", "fish/vendor_completions.d/sbx.fish"),
];

pub(crate) struct Dist {
    pub(crate) archive: PathBuf,
    pub(crate) wheel: PathBuf,
    pub(crate) npm_package: PathBuf,
    /// `None` on a host without dpkg.
    pub(crate) deb: Option<PathBuf>,
}

pub(crate) fn run() -> Result<()> {
    let Dist { archive, wheel, npm_package, deb } = build()?;
    [archive, wheel, npm_package].iter().for_each(|file| println!("{}", file.display()));
    match deb {
        Some(deb) => println!("{}", deb.display()),
        None => eprintln!("no .deb was made; install dpkg for that"),
    }
    Ok(())
}

/// Builds sbx for `target` with `cargo`, and gives its path.
pub(crate) fn static_binary(mut cargo: Command, target: &str) -> Result<PathBuf> {
    // With a named target the flags spare build scripts and macros, which cannot be static.
    cargo.args(["build", "--release", "--package", "sbx-cli", "--features", "man"]);
    // Packed relocations, for glibc 2.36 and later, spare each start reading half a megabyte.
    let flags = "-C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs";
    workspace::build(cargo.args(["--target", target]).env("RUSTFLAGS", flags))
}

pub(crate) fn build() -> Result<Dist> {
    let version = String::from_utf8(workspace::cargo().arg("-vV").output()?.stdout)?;
    let target = version
        .lines()
        .find_map(|line| line.strip_prefix("host: "))
        .context("cargo names no host")?;
    let binary = static_binary(workspace::cargo(), target)?;

    let dist = workspace::root().join("target/dist");
    let name = format!("sbx-{}-{target}", env!("CARGO_PKG_VERSION"));
    let folder = dist.join(&name);
    let _ = fs::remove_dir_all(&folder);
    let put = |path: &str| {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&folder)).map(|()| path)
    };
    fs::copy(&binary, put("bin/sbx")?)?;
    // The manual links to the crates' own pages, and to their tables.
    let pages = r#"cp -r --parents README.md LICENSE-* docs crates/*/*.md {fixtures,xtask}/README.md \
        crates/sbx-{config/src/agents,detect/src/toolchains.rs,protected/src/lib.rs} fixtures/shapes "$0""#;
    let mut copy = Command::new("bash");
    copy.args(["-ec", pages]).arg(put("share/doc/sbx/README.md")?.with_file_name(""));
    workspace::run(copy.current_dir(workspace::root()))?;
    for (shell, path) in COMPLETIONS {
        workspace::run(
            Command::new(&binary)
                .args(["completions", shell])
                .stdout(fs::File::create(put(&format!("share/{path}"))?)?),
        )?;
    }
    workspace::run(Command::new(&binary).arg("__man-pages").arg(put("share/man/man1")?))?;

    let archive = format!("{name}.tar.gz");
    workspace::run(
        Command::new("tar")
            .args(["--owner=0", "--group=0", "-czf", &archive, &name])
            .current_dir(&dist),
    )?;
    Ok(Dist {
        archive: dist.join(archive),
        wheel: clients::wheel(&binary, &dist)?,
        npm_package: clients::npm_package(&binary, &dist)?,
        deb: deb::build(&folder, &dist)?,
    })
}
