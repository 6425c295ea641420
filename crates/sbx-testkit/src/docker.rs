//! A private Docker daemon with a BusyBox image. No test uses the default socket.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use crate::needs::SYSTEM_PATH;
use crate::{Run, Who, find_program, skip_privileged, wait_until};

/// Keeps the daemon until standard input ends, which it does however the test process dies. The
/// daemon's mounts go with its mount namespace. The group is that of the scenes' ordinary user.
const KEEPER: &str = r#"
echo "{\"deprecated-key-path\": \"$0/key.json\"}" > "$0/daemon.json"
dockerd --version | grep -q 'version 20\.' || echo '{}' > "$0/daemon.json"
unshare --mount dockerd --config-file "$0/daemon.json" -H "unix://$0/d.sock" --group 61234 \
    --data-root "$0/data" --exec-root "$0/exec" --pidfile "$0/pid" --bridge=none \
    --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false \
    --shutdown-timeout 1 > "$0/log" 2>&1 &
read -r _
kill $!
wait
rm -rf "$0"
"#;

/// A daemon that the scenes' users can reach.
#[derive(Debug)]
pub struct Docker {
    host: String,
    _keeper: Option<Child>,
}

impl Docker {
    /// An image that holds BusyBox and nothing else, not even bash.
    pub const IMAGE: &str = "localhost/sbx-test-busybox";

    /// The daemon that `SBX_TEST_DOCKER_HOST` names, or else one that lives as long as this
    /// process. Without one, the test is reported as skipped.
    pub fn get() -> Option<&'static Self> {
        static DAEMON: OnceLock<Result<Docker, &str>> = OnceLock::new();
        DAEMON.get_or_init(Self::open).as_ref().inspect_err(|needed| skip_privileged(needed)).ok()
    }

    /// The value for `DOCKER_HOST`.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The `docker` client for this daemon, with these arguments.
    pub fn client(&self, args: &[&str]) -> Command {
        let mut command = system_command("docker");
        command.env("DOCKER_HOST", &self.host).env("DOCKER_CONFIG", "/nonexistent").args(args);
        command
    }

    /// Writes the image's files to the archive `to`, for `import`.
    pub fn write_archive(to: &Path) {
        let root = tempfile::tempdir().expect("a scratch folder");
        let bin = root.path().join("bin");
        fs::create_dir(&bin).expect("it is ours");
        let busybox = find_program("busybox").expect("busybox is installed");
        fs::copy(&busybox, bin.join("busybox")).expect("it can be read");
        for applet in system_command(&busybox).arg("--list").run().ok().lines() {
            // BusyBox may list itself.
            let _ = symlink("busybox", bin.join(applet));
        }
        system_command("tar").arg("-C").arg(root.path()).arg("-cf").arg(to).arg("bin").run().ok();
    }

    fn open() -> Result<Self, &'static str> {
        find_program("docker").ok_or("docker")?;
        find_program("busybox").ok_or("a static busybox")?;
        let docker = match std::env::var("SBX_TEST_DOCKER_HOST") {
            Ok(host) => Self { host, _keeper: None },
            Err(_) => Self::start()?,
        };
        if docker.client(&["image", "inspect", Self::IMAGE]).run().code != 0 {
            let archive = tempfile::NamedTempFile::new().expect("a scratch file");
            Self::write_archive(archive.path());
            docker.client(&["import"]).arg(archive.path()).arg(Self::IMAGE).run().ok();
        }
        Ok(docker)
    }

    fn start() -> Result<Self, &'static str> {
        if find_program("dockerd").is_none() || !Who::all().contains(&Who::Root) {
            return Err("dockerd and root, or SBX_TEST_DOCKER_HOST");
        }
        let dir = tempfile::Builder::new().prefix("sbx-d").tempdir_in("/var/tmp");
        let dir = dir.expect("a scratch folder").keep();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o711)).expect("it is ours");
        let mut keeper = system_command("sh");
        keeper.args(["-c", KEEPER]).arg(&dir).process_group(0);
        keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let host = format!("unix://{}/d.sock", dir.display());
        let docker = Self { host, _keeper: Some(keeper.spawn().expect("sh starts")) };
        wait_until("dockerd answers", || {
            let log = fs::read_to_string(dir.join("log")).unwrap_or_default();
            assert!(!log.contains("failed to start daemon"), "{log}");
            dir.join("d.sock").exists() && docker.client(&["version"]).run().code == 0
        });
        Ok(docker)
    }
}

fn system_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).stdin(Stdio::null());
    command
}
