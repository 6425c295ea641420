//! What Apple's tools look for outside the plan.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use sbx_launch::setup::Hook;
use sbx_policy::Error;

use crate::os_error;

/// One run's folders in the user's Darwin folders, which `mktemp`, `xcrun` and clang use whatever
/// `TMPDIR` says.
pub(super) struct UserDirs(pub(super) Vec<PathBuf>);

impl UserDirs {
    /// It makes macOS add this name to the path of each.
    pub(super) const VARIABLE: &str = "DIRHELPER_USER_DIR_SUFFIX";

    /// `temp` is the caller's Darwin temporary folder, which may have a suffix of its own.
    pub(super) fn new(temp: Option<&Path>, name: &OsStr) -> Self {
        let is_temp = |folder: &&Path| folder.ends_with("T");
        let base = temp.and_then(|temp| temp.ancestors().filter(is_temp).last()?.parent());
        // Temporary files, caches, and the user's own.
        Self(
            base.iter()
                .flat_map(|base| ["T", "C", "0"].map(|it| base.join(it).join(name)))
                .collect(),
        )
    }

    /// The profile holds their names in place, so the command could not make them. Only the user
    /// can enter the folders above. Tools do without all but the first.
    pub(super) fn create(&self) -> Result<(), Error> {
        let made =
            self.0.iter().map(std::fs::create_dir).reduce(|first, _| first).unwrap_or(Ok(()));
        made.map_err(|cause| os_error("make the run's folders in /var/folders", cause))
    }

    pub(super) fn removal(&self) -> Hook {
        // `rm` stops at a folder without write permission.
        const SCRIPT: &str =
            r#"rm -rf "$@" || { find "$@" -type d -exec chmod u+rwx {} \; ; rm -rf "$@"; }"#;
        let args = ["-c", SCRIPT, "sbx"].map(OsString::from).into_iter();
        let args = args.chain(self.0.iter().map(Into::into)).collect();
        Hook { program: "/bin/sh".into(), args, env: vec![("PATH".into(), "/usr/bin:/bin".into())] }
    }
}

/// The developer tools that `xcode-select` has chosen on the system at `root`. Only root can write
/// these links.
pub(super) fn developer_dir(root: &Path) -> Option<PathBuf> {
    let links = ["private/var/select/developer_dir", "private/var/db/xcode_select_link"];
    let chosen = links.iter().find_map(|link| root.join(link).canonicalize().ok())?;
    // Xcode's tools load frameworks from beside `Developer`.
    let app = chosen.ancestors().nth(2).filter(|_| chosen.ends_with("Contents/Developer"));
    Some(app.unwrap_or(&chosen).to_owned())
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::process::Command;

    use super::*;

    #[test]
    fn a_runs_folders_lie_directly_in_the_users_and_are_removed() {
        let base = tempfile::tempdir().unwrap();
        let [temp, cache] = ["T", "C"].map(|name| base.path().join(name));
        [&temp, &cache].iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let dirs = UserDirs::new(Some(&temp.join("callers/")), "run".as_ref());
        dirs.create().unwrap();
        assert!(temp.join("run").is_dir() && cache.join("run").is_dir());
        assert!(dirs.create().is_err(), "a folder that exists is not the run's own");
        fs::write(cache.join("run/module"), "").unwrap();
        fs::set_permissions(cache.join("run"), fs::Permissions::from_mode(0o500)).unwrap();
        let Hook { program, args, .. } = dirs.removal();
        Command::new(program).args(args).status().unwrap();
        assert_eq!([temp, cache].map(|dir| dir.read_dir().unwrap().count()), [0, 0]);
    }

    #[test]
    fn the_developer_folder_is_the_whole_application_that_either_link_names() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path().canonicalize().unwrap();
        let choose = |link: &str, tools: &str| {
            fs::create_dir_all(root.join(link).parent().unwrap()).unwrap();
            fs::create_dir_all(root.join(tools)).unwrap();
            symlink(root.join(tools), root.join(link)).unwrap();
            developer_dir(&root).unwrap()
        };
        assert_eq!(developer_dir(&root), None);
        assert_eq!(choose("private/var/db/xcode_select_link", "Tools"), root.join("Tools"));
        let found = choose("private/var/select/developer_dir", "Xcode 26.app/Contents/Developer");
        assert_eq!(found, root.join("Xcode 26.app"));
    }
}
