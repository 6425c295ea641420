//! Who is running sbx.

use std::path::{Path, PathBuf};

use sbx_git::small_file;

use crate::Environment;

/// The user of this process.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CurrentUser {
    /// The effective user id; 1000 where there is no such thing.
    pub uid: u32,
    /// The effective group id; 1000 where there is no such thing.
    pub gid: u32,
    /// The login name.
    pub name: String,
    /// The home directory: `HOME`, else the account's.
    pub home: PathBuf,
}

/// The user of this process. It asks no directory service, which could take seconds.
pub fn current_user(env: &Environment) -> CurrentUser {
    #[cfg(unix)]
    let (uid, gid) = (nix::unistd::geteuid().as_raw(), nix::unistd::getegid().as_raw());
    #[cfg(not(unix))]
    let (uid, gid) = (1000, 1000);

    let passwd = small_file::read(Path::new("/etc/passwd")).unwrap_or_default();
    let passwd = String::from_utf8_lossy(&passwd);
    let id = uid.to_string();
    let account = passwd.lines().find(|line| line.split(':').nth(2) == Some(&id));
    let field = |index| account.and_then(|line| line.split(':').nth(index));

    let login = ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| env.get(name)?.to_str());
    let home = env.path("HOME").or(env.path("USERPROFILE")).or(field(5).map(Path::new));
    CurrentUser {
        uid,
        gid,
        name: field(0).or(login).unwrap_or("user").to_owned(),
        home: home.filter(|home| home.is_absolute()).unwrap_or(Path::new("/")).to_owned(),
    }
}
