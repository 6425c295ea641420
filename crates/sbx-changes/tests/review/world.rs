//! A scratch project and store, and ways to run a script in the overlay or outside it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use sbx_changes::{Output, Pending, Review, Run};

const MOUNT: &str = r#"rm -rf "$2/work/work/incompat"; mount -t overlay overlay \
    -o "userxattr,volatile,lowerdir=$1,upperdir=$2/upper,workdir=$2/work" "$1" || exit 99"#;

pub(crate) struct World {
    root: tempfile::TempDir,
    pub(crate) pending: Pending,
}

/// A [`World`] whose project the script has filled, or the end of the test if there are no overlays.
macro_rules! world {
    ($script:expr) => {
        if $crate::world::can_run() { $crate::world::World::new($script) } else { return }
    };
}
pub(crate) use world;

pub(crate) fn can_run() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let root = tempfile::tempdir().unwrap();
        let script = format!("git --version && mkdir p upper work && {{ {MOUNT}; rm -r work/*; }}");
        let mut probe = Command::new("unshare");
        probe.args(["-Urm", "sh", "-c", &script, "sh", "p", "."]).current_dir(&root);
        probe.output().is_ok_and(|output| output.status.success())
    });
    if !*WORKS {
        sbx_testkit::skip("unprivileged overlays and git");
    }
    *WORKS
}

impl World {
    pub(crate) fn new(script: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("project")).unwrap();
        let pending = Pending::new(root.path().join("store"), root.path().join("project")).unwrap();
        let world = Self { root, pending };
        world.host(script);
        world
    }

    pub(crate) fn at(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    /// Runs as root of a user namespace, which can read all of this user's files.
    fn shell(&self, script: &str, layer: &Path) -> String {
        let output = Command::new("unshare")
            .args(["-Urm", "sh", "-c", script, "sh"])
            .args([&self.at("project"), layer])
            .current_dir(self.at("project"))
            .env_clear()
            .envs([
                ("PATH", sbx_testkit::SYSTEM_PATH),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("EMAIL", "t@example.com"),
            ])
            .envs([("GIT_AUTHOR_NAME", "t"), ("GIT_COMMITTER_NAME", "t")])
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub(crate) fn host(&self, script: &str) -> String {
        self.shell(&format!("umask 022; set -e\n{script}"), Path::new(""))
    }

    /// An edit by the user, later than the start of the run by more than a clock tick.
    pub(crate) fn meanwhile(&self, script: &str) {
        sbx_testkit::wait_for_clock_tick();
        self.host(script);
    }

    pub(crate) fn inside(&self, _: &Run, script: &str) -> String {
        self.shell(
            &format!("{MOUNT}\numask 022; set -e; cd \"$1\"\n{script}"),
            &self.pending.layer(),
        )
    }

    pub(crate) fn cow(&self, script: &str) -> Review {
        let run = self.pending.begin().unwrap();
        self.inside(&run, script);
        run.finish_unlisted().unwrap();
        self.pending.review().unwrap()
    }

    /// Another test's child may hold a dropped run's lock until it execs.
    pub(crate) fn until_no_run_is_live(&self) {
        self.host("flock ../store/*/run.lock true");
    }

    pub(crate) fn listed(&self) -> Vec<String> {
        self.pending.review().unwrap().changes().iter().map(ToString::to_string).collect()
    }

    pub(crate) fn diff(&self, output: Output) -> Vec<u8> {
        let mut text = Vec::new();
        self.pending.review().unwrap().write_diff(&mut text, output).unwrap();
        text
    }

    pub(crate) fn snapshot(&self) -> String {
        self.host(SNAPSHOT)
    }
}

/// Every name with its type, mode, target and contents.
pub(crate) const SNAPSHOT: &str =
    r"find . -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort | cat -v";

impl Drop for World {
    fn drop(&mut self) {
        let _ = Command::new("unshare").args(["-Ur", "rm", "-rf"]).arg(self.root.path()).status();
    }
}
