//! Tarballs written entry by entry, with names that no check has touched.

use std::io::Write;

use tar::{Builder, EntryType, Header};

/// Acts as apk 2 and 3 do in a sandbox: a change of owner fails unless it is told to make none.
const APK: &str = r#"#!/bin/sh
set -e
[ "$1" = add ]; shift
for word; do case $word in
  --no-chown) keep_owner=1 ;;
  --no-cache|--no-progress) ;;
  -*|missing) echo "ERROR: unable to select packages: $word" >&2; exit 1 ;;
  *) echo "$word" >> /etc/apk/world; : > "/usr/bin/$word"; /bin/busybox chmod 4111 "/usr/bin/$word"
     [ "$keep_owner" ] || /bin/busybox chown 0:42 "/usr/bin/$word" ;;
esac; done
"#;

pub(crate) struct Tarball(Builder<Vec<u8>>);

impl Tarball {
    pub(crate) fn empty() -> Self {
        Self(Builder::new(Vec::new()))
    }

    /// The least that passes for a root.
    pub(crate) fn minimal() -> Self {
        Self::empty().file("bin/sh", b"shell")
    }

    /// Laid out as Alpine's mini root file system is.
    pub(crate) fn alpine(busybox: &[u8]) -> Self {
        let mut tarball = Self::empty();
        for name in ["", "bin/", "dev/", "etc/", "etc/apk/", "sbin/", "usr/", "usr/bin/", "var/"] {
            tarball = tarball.folder(&format!("./{name}"), 0o755);
        }
        tarball
            .link(EntryType::Symlink, "./bin/sh", "/bin/busybox")
            .entry(EntryType::Regular, "./bin/busybox", "", 0o755, busybox)
            .entry(EntryType::Regular, "./sbin/apk", "", 0o755, APK.as_bytes())
            .file("./etc/alpine-release", b"3.24.2\n")
            .file("./etc/apk/repositories", b"upstream\n")
            .folder("./root/", 0o700)
            .folder("./tmp/", 0o1777)
            .folder("./var/empty/", 0o555)
            .folder("./var/tmp/", 0o1777)
    }

    pub(crate) fn file(self, name: &str, content: &[u8]) -> Self {
        self.entry(EntryType::Regular, name, "", 0o644, content)
    }

    pub(crate) fn folder(self, name: &str, mode: u32) -> Self {
        self.entry(EntryType::Directory, name, "", mode, b"")
    }

    pub(crate) fn link(self, kind: EntryType, name: &str, target: &str) -> Self {
        self.entry(kind, name, target, 0o777, b"")
    }

    pub(crate) fn entry(
        mut self,
        kind: EntryType,
        name: &str,
        target: &str,
        mode: u32,
        content: &[u8],
    ) -> Self {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_gid(42);
        header.set_mtime(1_700_000_000);
        header.set_size(content.len() as u64);
        header.set_cksum();
        self.0.append(&header, content).unwrap();
        self
    }

    pub(crate) fn plain(self) -> Vec<u8> {
        self.0.into_inner().unwrap()
    }

    pub(crate) fn gzip(self) -> Vec<u8> {
        gzip(&self.plain())
    }
}

/// Stored rather than compressed, which is slow in a debug build.
pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The host's BusyBox, if it runs with no libraries around it.
pub(crate) fn static_busybox() -> Option<Vec<u8>> {
    let bytes = std::fs::read("/bin/busybox").ok()?;
    let names_a_loader = bytes[..2048].windows(4).any(|window| window == b"/ld-");
    (!names_a_loader).then_some(bytes)
}
