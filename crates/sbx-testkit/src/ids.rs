//! A user whose account and subordinate ids exist only in the test.

use std::process::{Command, Stdio};

use crate::needs::{has_programs, skip_privileged};
use crate::scene::{Scene, Who};

/// Becomes the scene's user in a mount namespace whose `/etc` gives it subordinate ids.
const ENTER: &str = r#"
mount -t overlay none /etc -o "lowerdir=$0:/etc"
exec setpriv --reuid 61234 --regid 61234 --clear-groups "$@""#;

impl Scene {
    /// Writes what [`with_ids`](Self::with_ids) needs to `etc`. False if the test is skipped.
    #[must_use]
    pub fn has_subordinate_ids(&self) -> bool {
        if !Who::all().contains(&Who::Root) {
            skip_privileged("root");
            return false;
        }
        let (etc, home, range) = (self.path("etc"), self.text("home"), "tester:3000000:65536\n");
        std::fs::create_dir(&etc).expect("a folder in the scene");
        let passwd = format!("root:x:0:0::/root:/bin/sh\ntester:x:61234:61234::{home}:/bin/sh\n");
        for (name, text) in [("passwd", &*passwd), ("subuid", range), ("subgid", range)] {
            std::fs::write(etc.join(name), text).expect("a file in the scene");
        }
        has_programs(&["newuidmap", "newgidmap", "setpriv", "unshare"])
    }

    /// `plain`, as that user. Root runs the script `first`, in the `namespaces` of `unshare`.
    pub fn with_ids(&self, namespaces: &[&str], first: &str, plain: &Command) -> Command {
        let mut command = Command::new("unshare");
        command.env_clear().envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(namespaces).args(["--mount", "sh", "-ec", &format!("{first}{ENTER}")]);
        command.arg(self.path("etc")).arg(plain.get_program()).args(plain.get_args());
        command.stdin(Stdio::null()).current_dir(self.project());
        command
    }
}
