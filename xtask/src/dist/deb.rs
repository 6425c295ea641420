//! The Debian package: the archive's files under `/usr`, and an AppArmor profile for that path.
//! dpkg-deb packs that folder as it is, where cargo-deb would need its files listed again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::workspace;

/// The profile lies outside `/etc/apparmor.d` until `postinst` knows that the host can read it.
const STAGE: &str = r#"umask 022; cp -r "$0" usr
mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions
cat usr/share/doc/sbx/LICENSE-* >usr/share/doc/sbx/copyright
gzip -9n usr/share/man/man1/*
install -Dm 644 "$1/crates/sbx-exec/src/diagnosis/apparmor-profile" usr/share/sbx/apparmor-profile
install -m 755 "$1/xtask/src/dist/postinst" "$1/xtask/src/dist/prerm" DEBIAN
echo "Installed-Size: $(du -sk usr | cut -f1)" >>DEBIAN/control
chmod -R u=rwX,go=rX .
dpkg-deb --root-owner-group -Zxz --build . "$2" >/dev/null"#;

/// Packs the folder `files` into `dist`, and gives the package. `None` without dpkg.
pub(super) fn build(files: &Path, dist: &Path) -> Result<Option<PathBuf>> {
    let Ok(asked) = Command::new("dpkg").arg("--print-architecture").output() else {
        return Ok(None);
    };
    let architecture = String::from_utf8(asked.stdout)?.trim().to_owned();
    // To dpkg, a tilde marks a pre-release.
    let version = env!("CARGO_PKG_VERSION").replace('-', "~");
    let stage = tempfile::tempdir_in(dist)?;
    fs::create_dir(stage.path().join("DEBIAN"))?;
    let control =
        format!("{}Version: {version}\nArchitecture: {architecture}\n", include_str!("control"));
    fs::write(stage.path().join("DEBIAN/control"), control)?;
    let deb = dist.join(format!("sbx_{version}_{architecture}.deb"));
    let mut sh = Command::new("sh");
    sh.args(["-ec", STAGE]).args([files, workspace::root(), &deb]).current_dir(&stage);
    workspace::run(&mut sh).map(|()| Some(deb))
}
