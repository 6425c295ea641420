//! The operating system as the command sees it: system folders, `/etc`, `/dev`, `/proc` and home.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::lookup::{Link, rebase};
use crate::{Access, Entry, Error, MountKind, Network, Origin, Plan, User};

const SYSTEM_DIRS: &[&str] =
    &["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt", "/nix/store"];

/// What may be seen of `/etc`. Folders that also hold keys or passwords are entered, not shared.
const ETC: &[&str] = &[
    // TLS roots
    "ssl/certs",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "ca-certificates/extracted",
    "pki/ca-trust",
    "pki/java",
    "pki/tls/certs",
    "pki/tls/cert.pem",
    "pki/tls/openssl.cnf",
    "crypto-policies",
    // Name resolution
    "gai.conf",
    "protocols",
    "services",
    // Time zone
    "localtime",
    "timezone",
    // Loader
    "alternatives",
    "ld-musl-aarch64.path",
    "ld-musl-x86_64.path",
    "ld.so.cache",
    // Manual pages
    "groff",
    "man_db.conf",
    "manpath.config",
    // Runtimes
    "debian_version",
    "fonts",
    "java",
    "java-config-2",
    "java-openjdk",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "R",
    "texmf",
    // Terminals and editors
    "inputrc",
    "nanorc",
    "terminfo",
    "vim",
];

/// What tools size their work by. The rest of `/sys` tells of the host's devices and processes.
const PROCESSORS: &str = "/sys/devices/system";

/// Debian keeps the settings of `java-17-openjdk-amd64` in here at `/etc/java-17-openjdk`. Listing
/// `/etc` itself would take a fortieth of a run.
const JVMS: &str = "/usr/lib/jvm";

/// The resolver that the allow-list runs inside the sandbox, at `sbx-proxy`'s `NAME_SERVER`.
const FILTERED_RESOLV_CONF: &str = "nameserver 127.0.0.53\noptions ndots:0\n";

impl Resolver<'_> {
    pub(super) fn place_system(&mut self) -> Result<(), Error> {
        if self.engine.capabilities().oci {
            // The image brings its own system, and the engine its own /dev and /proc.
        } else if self.policy.root.is_some() {
            self.place_image()?;
            self.place_name_resolution();
        } else {
            self.place_host_system();
        }
        self.place_private_dirs()
    }

    fn place_host_system(&mut self) {
        for folder in SYSTEM_DIRS {
            self.share_system_folder(Path::new(folder));
        }
        let etc = Path::new("/etc");
        let jvms = self.lookup.fs.list(Path::new(JVMS)).unwrap_or_default();
        let jvms = jvms.iter().filter(|(_, is_dir)| *is_dir).filter_map(|(name, _)| name.to_str());
        let versioned = jvms
            .flat_map(|name| [name, name.rsplit_once('-').map_or(name, |(stem, _)| stem)])
            .filter(|name| name.starts_with("java-"));
        for name in ETC.iter().copied().chain(versioned) {
            self.share(&etc.join(name), Origin::Default("/etc allow-list"));
        }
        self.share(Path::new(PROCESSORS), Origin::Default("the processors"));
        if self.engine.capabilities().own_mounts {
            self.place_accounts();
            self.place_name_resolution();
        } else {
            for name in ["passwd", "group", "hosts", "resolv.conf", "nsswitch.conf", "host.conf"] {
                self.share(&etc.join(name), Origin::Default("/etc allow-list"));
            }
        }
    }

    /// A bind to a new place in `/opt` needs a mount point, and none may be made on the host. The
    /// folders on the way to it are then shared entry by entry.
    fn share_system_folder(&mut self, folder: &Path) {
        let origin = Origin::Default("system folder");
        let is_moved_in = |mount: &crate::Mount| {
            mount.guest.parent().is_some_and(|parent| parent.starts_with(folder))
                && mount.kind.shown().is_some_and(|source| source != mount.guest)
        };
        let needs_room = folder.starts_with("/opt")
            && self.tree.covering(folder).is_none()
            && self.tree.iter().any(is_moved_in)
            && matches!(self.lookup.fs.entry(folder), Ok(Entry::Dir));
        if !needs_room {
            return self.share(folder, origin);
        }
        for (name, _) in self.lookup.fs.list(folder).unwrap_or_default() {
            let path = folder.join(name);
            match self.lookup.fs.entry(&path) {
                _ if self.tree.at(&path).is_some() => {}
                // Following it would share what `/opt` as a whole does not.
                Ok(Entry::Symlink(target)) => {
                    self.links.push((Link { at: path, target }, origin.clone()))
                }
                _ => self.share_system_folder(&path),
            }
        }
    }

    fn place_image(&mut self) -> Result<(), Error> {
        let Some(root) = &self.policy.root else { return Ok(()) };
        let lower = self.require("the image", &self.host.cwd.join(&root.dir))?.real;
        if lower.parent().is_none() {
            return Err(Error::invalid("the host's / cannot be an image", "leave the image out"));
        }
        if !root.in_place {
            let store = self.policy.workspace.as_ref().map(|dirs| dirs.layers.join("root"));
            self.out.layers.insert(0, self.layer(&lower, store));
        }
        self.out.root = Some(lower);
        // Under bwrap, init's loader would obey this file before init is confined.
        self.generate("/etc/ld.so.preload", Vec::new());
        // Package managers insist on uid 0. On the host it is the caller.
        let settings = &self.policy.image_settings;
        self.out.user = settings.user.clone().unwrap_or_else(|| User::new(0, 0, "root", "/root"));
        if let (Some(dir), None) = (&settings.working_dir, &self.policy.workdir) {
            self.out.start_dir.clone_from(dir);
        }
        Ok(())
    }

    fn place_accounts(&mut self) {
        let User { uid, gid, name, home, .. } = &self.out.user;
        let name = name.replace([':', '\n'], "_");
        let home = home.to_string_lossy().replace([':', '\n'], "_");
        let mut passwd = format!("{name}:x:{uid}:{gid}::{home}:/bin/sh\n");
        let mut group = format!("{name}:x:{gid}:\n");
        // Files of every other owner show as the overflow id.
        for (id, user, its_group) in [(0, "root", "root"), (65534, "nobody", "nogroup")] {
            if id != *uid && user != name {
                passwd += &format!("{user}:x:{id}:{id}::/nonexistent:/bin/false\n");
            }
            if id != *gid && its_group != name {
                group += &format!("{its_group}:x:{id}:\n");
            }
        }
        self.generate("/etc/passwd", passwd.into());
        self.generate("/etc/group", group.into());
        // The host's may name modules whose daemons cannot be reached from inside.
        self.generate(
            "/etc/nsswitch.conf",
            b"passwd: files\ngroup: files\nhosts: files dns\n".into(),
        );
    }

    fn place_name_resolution(&mut self) {
        let mut hosts = b"127.0.0.1 localhost sbx\n::1 localhost ip6-localhost\n".to_vec();
        let mut resolv_conf = Vec::new();
        if self.policy.network() == Network::Host {
            let read = |path| self.lookup.fs.read(Path::new(path)).unwrap_or_default();
            hosts.extend(read("/etc/hosts"));
            resolv_conf = read("/etc/resolv.conf");
        } else if !self.policy.egress.is_empty() {
            resolv_conf = FILTERED_RESOLV_CONF.into();
        }
        self.generate("/etc/hosts", hosts);
        self.generate("/etc/resolv.conf", resolv_conf);
    }

    fn generate(&mut self, path: &str, contents: Vec<u8>) {
        // Where `/etc` is a link, that link is recreated inside.
        let etc = self.lookup.existing(Path::new("/etc")).filter(|_| self.out.root.is_none());
        let moved = etc.and_then(|etc| rebase(Path::new(path), Path::new("/etc"), &etc.real));
        self.put_default(
            moved.unwrap_or_else(|| path.into()),
            MountKind::File { contents },
            "generated",
        );
    }

    fn place_private_dirs(&mut self) -> Result<(), Error> {
        let scratch = MountKind::Scratch { size: self.policy.limits.tmp_size, mode: 0o1777 };
        let tmp = match &self.policy.workspace {
            Some(dirs) => {
                let source = self.require("the workspace's /tmp", &dirs.tmp)?.real;
                MountKind::Bind { source, is_dir: true, access: Access::Write }
            }
            None => scratch.clone(),
        };
        self.put_default("/tmp".into(), tmp, "private");
        if !self.engine.capabilities().oci {
            // uid 0 owns what is in /proc, and could change it for the host without any capability.
            let writable = self.host.user.uid != 0;
            self.put_default("/proc".into(), MountKind::Proc { writable }, "private");
            self.put_default("/dev".into(), MountKind::Dev, "private");
            self.put_default("/dev/shm".into(), scratch.clone(), "private");
        }
        if self.out.root.is_none() {
            if !self.engine.capabilities().oci {
                self.put_default("/var/tmp".into(), scratch, "private");
            }
            self.place_home()?;
        } else {
            self.put_default(
                Plan::IMAGE_FILES.into(),
                MountKind::Scratch { size: None, mode: 0o755 },
                "private",
            );
        }
        for folder in &self.policy.state_folders {
            let found = self.require("sbx's folder", folder)?;
            let (source, guest) = (found.real.clone(), found.real);
            self.put_default(
                guest,
                MountKind::Bind { source, is_dir: true, access: Access::Write },
                "kept by sbx",
            );
        }
        Ok(())
    }

    fn place_home(&mut self) -> Result<(), Error> {
        // Service accounts have homes such as `/` or `/usr/sbin`, which must not be covered up.
        let home = &self.out.home;
        let is_system = home.components().count() <= 3
            && ["/usr", "/bin", "/sbin", "/dev", "/proc"].iter().any(|dir| home.starts_with(dir));
        if home.parent().is_none() || is_system {
            self.out.home = PathBuf::from("/home/sbx");
            self.out.user.home = self.out.home.clone();
        } else if let Ok(found) = self.lookup.find(&self.host.user.home) {
            self.keep_links(&found, &Origin::Default("home"));
        }
        let kept = self.policy.home.as_ref().map(|dir| self.require("the kept home", dir));
        // An engine without mounts fills the kept folder as it would a new one.
        let kind = match kept.transpose()?.filter(|_| self.engine.capabilities().own_mounts) {
            Some(found) => {
                MountKind::Bind { source: found.real, is_dir: true, access: Access::Write }
            }
            None => MountKind::Scratch { size: self.policy.limits.tmp_size, mode: 0o755 },
        };
        self.put_default(self.out.home.clone(), kind, "private home");
        Ok(())
    }
}
