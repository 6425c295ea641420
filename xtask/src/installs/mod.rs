//! `cargo xtask installs`: sbx as users get it, outside the checkout.

mod job;
mod packaged;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use packaged::Packaged;

use crate::{dist, workspace};

#[derive(clap::Args)]
pub(crate) struct Installs {
    /// The ways to try [default: all]
    ways: Vec<Way>,
    /// Install unoptimised builds with cargo, which is far quicker
    #[arg(long)]
    debug: bool,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
enum Way {
    /// `cargo install --locked --path`, in a clone
    Path,
    /// `cargo install --locked --git`, of the last commit
    Git,
    /// The program, from the crates of `cargo package --workspace`
    Crates,
    /// Each packaged library alone, with its README's example, in a project of its own
    Libraries,
    /// The archive of `cargo xtask dist`, on the host and in a BusyBox container
    Archive,
    /// Its `.deb`, in a guest whose AppArmor keeps user namespaces from other programs
    Deb,
    /// Its wheel and its npm package
    Clients,
}

impl Installs {
    pub(crate) fn run(self) -> Result<()> {
        let ways = if self.ways.is_empty() { Way::value_variants() } else { &self.ways };
        for way in ways {
            let scratch = tempfile::Builder::new().prefix("sbx-i").tempdir_in("/var/tmp")?;
            let scratch = scratch.path();
            match way {
                Way::Path => {
                    let mut git = Command::new("git");
                    git.args(["clone", "--quiet"]).arg(workspace::root()).arg("clone");
                    workspace::run(git.current_dir(scratch))?;
                    job::run(&self.install(scratch, |it| {
                        it.args(["--locked", "--path", "clone/crates/sbx-cli"])
                    })?)?
                }
                Way::Git => {
                    let url = format!("file://{}", workspace::root().display());
                    job::run(
                        &self.install(scratch, |it| {
                            it.args(["--locked", "--git", &url, "sbx-cli"])
                        })?,
                    )?
                }
                Way::Crates => {
                    let program = Packaged::unpack(scratch)?.folder("sbx-cli");
                    job::run(
                        &self
                            .install(scratch, |it| it.args(["--offline", "--path"]).arg(program))?,
                    )?
                }
                Way::Libraries => Packaged::unpack(scratch)?.try_libraries()?,
                Way::Archive => try_archive(scratch)?,
                Way::Deb => try_deb()?,
                Way::Clients => job::run_from_clients(&dist::build()?)?,
            }
            println!("{way:?}: works");
        }
        Ok(())
    }

    /// Installs into `scratch`, and gives the program.
    fn install(
        &self,
        scratch: &Path,
        source: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<PathBuf> {
        let mut cargo = cargo_in(scratch);
        cargo
            .args(["install", "--quiet", "--root"])
            .arg(scratch)
            .args(self.debug.then_some("--debug"));
        workspace::run(source(&mut cargo))?;
        Ok(scratch.join("bin/sbx"))
    }
}

/// A cargo that sees nothing of the checkout, but keeps its build output there for the next time.
fn cargo_in(folder: &Path) -> Command {
    let mut cargo = workspace::cargo();
    cargo.current_dir(folder).env("CARGO_TARGET_DIR", workspace::root().join("target/installs"));
    cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
    cargo
}

fn extract(archive: &Path, into: &Path) -> Result<()> {
    workspace::run(Command::new("tar").arg("-xzf").arg(archive).arg("-C").arg(into))
}

fn try_archive(scratch: &Path) -> Result<()> {
    let archive = dist::build()?.archive;
    extract(&archive, scratch)?;
    let folder =
        scratch.join(Path::new(archive.file_stem().unwrap_or_default()).with_extension(""));
    for (file, word) in [
        ("man/man1/sbx.1", "sandbox"),
        ("man/man1/sbx-run.1", "allow"),
        ("bash-completion/completions/sbx", "--allow-host"),
        ("zsh/site-functions/_sbx", "--allow-host"),
        ("fish/vendor_completions.d/sbx.fish", "allow-host"),
    ] {
        let text = std::fs::read_to_string(folder.join("share").join(file))?;
        ensure!(text.contains(word), "{file} does not mention {word}");
    }
    job::run(&folder.join("bin/sbx"))?;
    job::run_in_busybox(&folder.join("bin/sbx"))
}

fn try_deb() -> Result<()> {
    let deb = dist::build()?.deb.context("dpkg is needed to make a .deb")?;
    let mut guest = Command::new(std::env::current_exe()?);
    guest.args(["kernels", "6.12", "--quick", "--file"]).arg(deb).arg("--script");
    workspace::run(guest.arg(workspace::root().join("xtask/src/installs/deb.sh")))
}
