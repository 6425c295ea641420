//! The user's git configuration, without what holds a credential or cannot work in a sandbox.

use std::path::{Path, PathBuf};

use sbx_credentials::{is_secret, without_logins};
use sbx_protected::GIT_COMMANDS;

use crate::config::{self, MAX_INCLUDE_DEPTH, Section, Setting};
use crate::{Global, edits, is_redirected, small_file};

/// Keys that are about the host's services, or whose files are copied to git's usual places.
#[rustfmt::skip]
const OF_THE_HOST: &[&str] = &[
    "credential.*", "credential.*.*", "core.askpass", "core.fsmonitor", "core.excludesfile",
    "core.attributesfile", "gpg.ssh.program", "maintenance.*", "trace2.*", "http.sslcert",
    "http.*.sslcert", "sendemail.*", "sendemail.*.*", "imap.*",
];
const PROXIES: &[&str] = &["http.proxy", "http.*.proxy", "remote.*.proxy", "core.gitproxy"];
const SIGNING: &[&str] =
    &["commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"];
/// Keys that name a file or folder, which is shared.
#[rustfmt::skip]
const PATHS: &[&str] = &[
    "core.hookspath", "init.templatedir", "commit.template", "blame.ignorerevsfile", "mailmap.file",
    "diff.orderfile", "gpg.ssh.allowedsignersfile", "http.sslcainfo", "http.*.sslcainfo",
];
/// Programs that another system is unlikely to have, and that change no result.
const COMFORTS: &[&str] = &[
    "core.pager",
    "pager.*",
    "core.editor",
    "sequence.editor",
    "interactive.difffilter",
    "diff.external",
];

/// What git can use in a sandbox.
#[derive(Debug, Clone, Copy, Default)]
pub struct Inside<'a> {
    /// The project's real path.
    pub project: Option<&'a Path>,
    /// The project's git directory, which selects conditional includes.
    pub git_dir: Option<&'a Path>,
    /// Whether it has the host's programs, and can be given more of the host's files.
    pub has_host_tools: bool,
    /// Whether the project has the same path as on the host.
    pub has_host_paths: bool,
    /// Whether it is on the host's network.
    pub has_host_network: bool,
    /// Whether it can use the SSH agent.
    pub has_ssh_agent: bool,
}

/// The user's configuration as a sandbox gets it.
#[derive(Debug, Default)]
pub struct Carried {
    /// Files for a private home, by their paths within it.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// The host's files that it names.
    pub shared: Vec<PathBuf>,
    /// Whether credentials, or a helper that has them, stay outside.
    pub lacks_credentials: bool,
    /// What commits lack, and the remedy.
    pub lacking: Vec<&'static str>,
}

struct Carrier<'a> {
    global: &'a Global,
    inside: Inside<'a>,
    signs_with_ssh: bool,
    includes: usize,
    out: Carried,
}

impl Global {
    /// The configuration for a sandbox.
    pub fn carried(&self, inside: Inside<'_>) -> Carried {
        let is_ssh = |it: &Setting| it.is("gpg.format") && it.value == b"ssh";
        let signs_with_ssh = self.files.values().flatten().any(is_ssh);
        let out = Carried::default();
        let mut carrier = Carrier { global: self, inside, signs_with_ssh, includes: 0, out };
        let mut settings = Vec::new();
        for path in &self.roots {
            carrier.collect(path, MAX_INCLUDE_DEPTH, ".config/git/", &mut settings);
        }
        for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")]
        {
            let path = config::last(&settings, key)
                .map_or_else(|| self.xdg_dir.join(name), |it| it.path(&self.home, &self.home));
            let text = small_file::read(&path)
                .filter(|_| !is_redirected(&path, inside.project, &self.home));
            let copy = text.map(|it| (Path::new(".config/git").join(name), it));
            carrier.out.files.extend(copy);
        }
        carrier.write(".gitconfig".into(), settings);
        carrier.out.files.reverse();
        carrier.out
    }
}

impl Carrier<'_> {
    /// Adds the settings of `path` to `all`, which are for a file that finds others at `prefix`.
    fn collect(&mut self, path: &Path, depth: usize, prefix: &str, all: &mut Vec<Setting>) {
        const MAX_INCLUDES: usize = 100;
        let (global, folder) = (self.global, path.parent().unwrap_or(path));
        for setting in global.files.get(path).into_iter().flatten() {
            if !setting.is_include() {
                all.push(setting.clone());
                continue;
            }
            self.includes += 1;
            if depth == 0 || self.includes > MAX_INCLUDES {
                continue;
            }
            let included = setting.path(folder, &global.home);
            let condition = setting.section.subsection.as_deref().map(String::from_utf8_lossy);
            let Some(condition) = condition.map(|it| absolute(&it, folder, &global.home)) else {
                self.collect(&included, depth - 1, prefix, all);
                continue;
            };
            match holds(&condition, self.inside.git_dir).filter(|_| !self.inside.has_host_paths) {
                Some(true) => self.collect(&included, depth - 1, prefix, all),
                Some(false) => {}
                // The command may change the branch, the remotes or the repository, so git decides.
                None => {
                    let (name, mut inner) = (format!("include-{}", self.includes), Vec::new());
                    self.collect(&included, depth - 1, "", &mut inner);
                    self.write(Path::new(".config/git").join(&name), inner);
                    let section =
                        Section { name: "includeif".into(), subsection: Some(condition.into()) };
                    let value = [prefix, &name].concat().into();
                    all.push(Setting { section: section.into(), name: "path".into(), value });
                }
            }
        }
    }

    fn write(&mut self, name: PathBuf, settings: Vec<Setting>) {
        let kept: Vec<_> = settings.into_iter().filter_map(|it| self.carry(it)).collect();
        let text = edits::render(&kept).filter(|text| !text.is_empty());
        self.out.files.extend(text.map(|text| (name, text)));
    }

    fn carry(&mut self, mut setting: Setting) -> Option<Setting> {
        let (inside, home) = (self.inside, &*self.global.home);
        let is_among = |keys: &[&str]| keys.iter().any(|key| setting.is(key));
        let value = String::from_utf8_lossy(&setting.value).into_owned();
        let place = setting.section.subsection.as_deref().map(String::from_utf8_lossy);
        let place = place.unwrap_or_default().into_owned();
        if setting.is("user.signingkey") {
            return Some(
                public_key(&setting, home)
                    .map_or(setting.clone(), |value| Setting { value, ..setting }),
            );
        }
        // An alias may have any name.
        let name = if setting.is("alias.*") { "" } else { &setting.name };
        if is_secret(name, &without_logins(&value)) || without_logins(&place) != place {
            self.out.lacks_credentials = true;
            // Git must fail, rather than store what the filter never saw.
            let required = Setting { name: "required".into(), value: b"true".into(), ..setting };
            return required.is("filter.*.*").then_some(required);
        }
        let is_over_ssh = place.contains('@') || place.starts_with("ssh://");
        if is_among(OF_THE_HOST)
            || is_among(PROXIES) && !inside.has_host_network
            || is_among(&["url.*.*"]) && is_over_ssh && !inside.has_ssh_agent
            || is_among(COMFORTS) && !inside.has_host_tools
        {
            self.out.lacks_credentials |= setting.section.name == "credential";
            return None;
        }
        if is_among(SIGNING) && !(self.signs_with_ssh && inside.has_ssh_agent) {
            self.out.lacking.extend((!["false", "no", "off", "0", ""].contains(&&*value.to_lowercase())).then_some(match self.signs_with_ssh {
                true => "are not signed; add --ssh-agent",
                false => {
                    "are not signed, which only works there with gpg.format=ssh and --ssh-agent"
                }
            }));
            return None;
        }
        if is_among(PATHS) && (value.starts_with("~/") || value.starts_with('/')) {
            if !inside.has_host_tools {
                let skip = "skip your global hooks, which need the host's tools";
                self.out.lacking.extend(setting.is("core.hookspath").then_some(skip));
                return None;
            }
            let path = setting.path(home, home);
            setting.value = path.as_os_str().as_encoded_bytes().to_vec();
            self.share(path, setting.is("core.hookspath"));
        } else if is_among(GIT_COMMANDS) {
            let words = value.split([' ', '!', '"', '\'']).filter(|it| !it.is_empty()).take(2);
            let paths = words.filter(|word| word.starts_with("~/") || word.starts_with('/'));
            let paths = paths.map(|word| config::expand(word.as_bytes(), home, home));
            self.out.shared.extend(
                paths.filter(|path| is_program(path) && !is_redirected(path, inside.project, home)),
            );
        }
        let kept = match setting.name == "proxy" {
            true => sbx_credentials::proxy_without_login(&value),
            false => without_logins(&value),
        };
        if kept != value {
            (self.out.lacks_credentials, setting.value) = (true, kept.into());
        }
        Some(setting)
    }

    fn share(&mut self, path: PathBuf, has_hooks: bool) {
        // Git skips a hook whose link leads nowhere.
        let hooks = has_hooks.then(|| path.read_dir()).into_iter().flatten().flatten().flatten();
        let linked = hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink());
        let is_direct =
            |path: &PathBuf| !is_redirected(path, self.inside.project, &self.global.home);
        self.out.shared.extend(linked.chain([path.clone()]).filter(is_direct).collect::<Vec<_>>());
    }
}

/// The key that `user.signingkey` names by a file, in the form that makes git ask the agent.
fn public_key(setting: &Setting, home: &Path) -> Option<Vec<u8>> {
    let path = setting.path(home, home);
    let is_public = path.extension().is_some_and(|it| it == "pub");
    let key = small_file::read(&if is_public { path } else { path.with_added_extension("pub") })?;
    let key = key.trim_ascii();
    (!key.contains(&b'\n')).then(|| [b"key::", key].concat())
}

#[cfg(unix)]
fn is_program(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.metadata().is_ok_and(|found| found.is_file() && found.mode() & 0o100 != 0)
}

#[cfg(not(unix))]
fn is_program(_: &Path) -> bool {
    false
}

/// `condition`, with no path that starts at the home or at the `folder` of its file.
fn absolute(condition: &str, folder: &Path, home: &Path) -> String {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let parts = condition.split_once(':').filter(|(kind, _)| kind.starts_with("gitdir"));
    match parts.and_then(|(kind, pattern)| Some((kind, pattern.split_once('/')?))) {
        Some((kind, ("~", rest))) => format!("{kind}:{}/{rest}", real(home).display()),
        Some((kind, (".", rest))) => format!("{kind}:{}/{rest}", real(folder).display()),
        _ => without_logins(condition),
    }
}

/// Whether a `gitdir:` condition holds. `None` for any other kind.
fn holds(condition: &str, git_dir: Option<&Path>) -> Option<bool> {
    let (kind @ ("gitdir" | "gitdir/i"), pattern) = condition.split_once(':')? else { return None };
    let Some(git_dir) = git_dir.map(Path::to_string_lossy) else { return Some(false) };
    let start = if Path::new(pattern).has_root() { "" } else { "*/" };
    let end = if pattern.ends_with('/') { "*" } else { "" };
    let pattern = format!("{start}{pattern}{end}").replace("/**/", "/*");
    Some(match kind {
        "gitdir" => wildmatch::WildMatch::new(&pattern).matches(&git_dir),
        _ => wildmatch::WildMatch::new_case_insensitive(&pattern).matches(&git_dir),
    })
}
