//! The crates as a registry would hold them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{cargo_in, extract};
use crate::workspace;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PURE: [&str; 4] = ["sbx-argv", "sbx-env-filter", "sbx-policy", "sbx-seatbelt-profile"];
const IMPURE: [&str; 7] = ["nix", "rustix", "libc", "ureq", "tokio", "async-std", "smol"];

pub(super) struct Packaged {
    root: PathBuf,
    names: Vec<String>,
}

impl Packaged {
    /// Packages the workspace into `root`. A cargo below it takes each sbx crate from there, and
    /// never from a registry, where some of the names are other people's.
    pub(super) fn unpack(root: &Path) -> Result<Self> {
        let mut package = workspace::cargo();
        package.args([
            "package",
            "--quiet",
            "--workspace",
            "--exclude=xtask",
            "--exclude=sbx-testkit",
        ]);
        package.args(["--locked", "--offline", "--allow-dirty", "--no-verify", "--target-dir"]);
        workspace::run(package.arg(root))?;

        let mut packaged = Self { root: root.to_owned(), names: Vec::new() };
        let mut config = String::from("[patch.crates-io]\n");
        for entry in fs::read_dir(root.join("package"))? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().into_owned();
            let Some(name) = file.strip_suffix(&format!("-{VERSION}.crate")) else { continue };
            extract(&entry.path(), root)?;
            if name != "sbx-cli" {
                config += &format!("{name} = {{ path = {:?} }}\n", packaged.folder(name));
                packaged.names.push(name.to_owned());
            }
        }
        fs::create_dir(root.join(".cargo"))?;
        fs::write(root.join(".cargo/config.toml"), config)?;
        Ok(packaged)
    }

    pub(super) fn folder(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}-{VERSION}"))
    }

    pub(super) fn try_libraries(&self) -> Result<()> {
        ensure!(
            PURE.iter().all(|name| self.names.iter().any(|it| it == name)),
            "a crate is missing"
        );
        self.names.iter().try_for_each(|name| self.try_library(name))
    }

    fn try_library(&self, name: &str) -> Result<()> {
        let project = self.root.join(format!("uses-{name}"));
        fs::create_dir_all(project.join("src"))?;
        let readme = fs::read_to_string(self.folder(name).join("README.md"))?;
        // What the example names beside its own crate, a reader would add as well.
        let also =
            self.names.iter().map(|other| (other.as_str(), VERSION)).chain([("tempfile", "3")]);
        let also: String = also
            .filter(|(other, _)| readme.contains(&format!("{}::", other.replace('-', "_"))))
            .map(|(other, version)| format!("{other} = {version:?}\n"))
            .collect();
        let manifest = format!(
            "[package]\nname = 'downstream'\nedition = '2024'\n[dependencies]\n{name} = {VERSION:?}\n[dev-dependencies]\n{also}"
        );
        fs::write(project.join("Cargo.toml"), manifest)?;
        fs::write(project.join("README.md"), readme)?;
        fs::write(project.join("src/lib.rs"), r#"#![doc = include_str!("../README.md")]"#)?;

        let output = |args: &str| -> Result<String> {
            let ran = cargo_in(&project).args(args.split(' ')).arg("--offline").output()?;
            let [stdout, stderr] =
                [ran.stdout, ran.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
            ensure!(ran.status.success(), "{name}: cargo {args} failed:\n{stdout}{stderr}");
            Ok(stdout)
        };
        ensure!(output("test --doc")?.contains(") ... ok"), "{name}: no example ran");
        let tree = output("tree --edges=normal --prefix=none")?;
        let impure =
            tree.lines().find(|line| IMPURE.contains(&line.split(' ').next().unwrap_or(line)));
        ensure!(!PURE.contains(&name) || impure.is_none(), "{name} is pure, but brings {impure:?}");
        Ok(())
    }
}
