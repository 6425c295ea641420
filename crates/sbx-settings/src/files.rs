//! Which files hold settings.

use std::path::{Path, PathBuf};

use sbx_git::small_file;

use crate::Format::{self, Lines, Ssh, Toml, Xml};
use crate::{LeftOut, Provided, User, certificates};

/// A path that starts at the home directory, or at the root.
#[rustfmt::skip]
const FILES: &[(&str, Format)] = &[
    (".npmrc", Lines), (".config/pnpm/rc", Lines), (".config/pnpm/config.yaml", Lines),
    (".yarnrc", Lines), (".yarnrc.yml", Lines), (".bunfig.toml", Toml),
    (".config/pip/pip.conf", Lines), (".pip/pip.conf", Lines), (".config/uv/uv.toml", Toml),
    (".config/pypoetry/config.toml", Toml), (".condarc", Lines),
    (".config/mise/config.toml", Toml),
    (".config/go/env", Lines), (".gemrc", Lines), (".config/ccache/ccache.conf", Lines),
    (".m2/settings.xml", Xml), (".m2/toolchains.xml", Xml), (".gradle/gradle.properties", Lines),
    ("/etc/npmrc", Lines), ("/etc/pip.conf", Lines), ("/etc/uv/uv.toml", Toml),
    ("/etc/maven/settings.xml", Xml), ("/etc/maven/toolchains.xml", Xml),
];

/// Variables that move such a file, or the folder that it is in. Inside, it has its usual place.
const MOVED: &[(&str, &str)] = &[
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    (".npmrc", "npm_config_userconfig"),
    (".config/pip/pip.conf", "PIP_CONFIG_FILE"),
    (".config/uv/uv.toml", "UV_CONFIG_FILE"),
    (".config", "XDG_CONFIG_HOME"),
];

/// Files that tools look for in each folder above a project. Those without a format hold no secret.
#[rustfmt::skip]
const ABOVE_PROJECT: &[(&str, Option<Format>)] = &[
    (".tool-versions", None), (".nvmrc", None), (".node-version", None), (".python-version", None),
    (".ruby-version", None), ("rust-toolchain.toml", None), (".editorconfig", None),
    ("mise.toml", Some(Toml)), (".mise.toml", Some(Toml)),
];

const KNOWN_HOSTS: &[&str] = &[".ssh/known_hosts", "/etc/ssh/ssh_known_hosts"];

/// Variables that move a folder inside too.
const PASSED: &[(&str, &str)] =
    &[(".gradle", "GRADLE_USER_HOME"), (".config/mise", "MISE_CONFIG_DIR")];

/// The settings being gathered for one project.
struct Collector<'a> {
    user: &'a User<'a>,
    project: &'a Path,
    provided: &'a mut Provided,
}

impl User<'_> {
    /// Adds the files that tools read, for a command in `project`.
    pub fn files(&self, project: &Path, provided: &mut Provided) {
        let mut all = Collector { user: self, project, provided };
        // The system's are long enough to slow every start.
        let uses_maven = || self.home.join(".m2").exists() || project.join("pom.xml").exists();
        for &(name, format) in
            FILES.iter().filter(|(name, _)| !name.starts_with("/etc/maven") || uses_maven())
        {
            let place = self.moved(name, PASSED);
            let source = place.clone().or_else(|| self.moved(name, MOVED));
            let place = place.unwrap_or_else(|| self.home.join(name));
            all.add_file(source.as_ref().unwrap_or(&place), &place, format);
        }
        for folder in project.ancestors().skip(1).filter(|it| it.starts_with(self.home)) {
            for &(name, format) in ABOVE_PROJECT {
                let path = folder.join(name);
                match format {
                    // An earlier run in that folder could have made it a link to a secret.
                    _ if !path.symlink_metadata().is_ok_and(|found| found.is_file()) => {}
                    Some(format) => all.add_file(&path, &path, format),
                    None => all.provided.shared.push(path),
                }
            }
        }
        if self.has_ssh_agent {
            all.provided.shared.extend(KNOWN_HOSTS.iter().map(|name| self.home.join(name)));
            let config = self.home.join(".ssh/config");
            all.add_file(&config, &config, Ssh);
        }
        self.certificates().iter().for_each(|path| all.add_certificates(path, ""));
        // Without any start-up file, zsh begins with questions.
        if self.path("SHELL").is_some_and(|shell| shell.ends_with("zsh")) {
            provided.files.push((self.home.join(".zshenv"), Vec::new()));
        }
    }

    /// Where one of `variables` puts the file `name`.
    fn moved(&self, name: &str, variables: &[(&str, &str)]) -> Option<PathBuf> {
        variables.iter().find_map(|(start, variable)| {
            let rest = Path::new(name.strip_prefix(start)?.trim_start_matches('/'));
            Some(self.path(variable)?.components().chain(rest.components()).collect())
        })
    }
}

impl Collector<'_> {
    fn read(&mut self, path: &Path) -> Option<Vec<u8>> {
        let bytes = small_file::read(path)?;
        if bytes.len() as u64 == small_file::MAX_BYTES {
            self.provided.left_out.push(LeftOut::TooLarge(path.to_owned()));
            return None;
        }
        let is_planted = sbx_git::is_redirected(path, Some(self.project), self.user.home);
        self.provided.left_out.extend(is_planted.then(|| LeftOut::Redirected(path.to_owned())));
        (!is_planted).then_some(bytes)
    }

    fn add_file(&mut self, source: &Path, place: &Path, format: Format) {
        let Some(bytes) = self.read(source) else { return };
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let Some(kept) = format.scrub(&text, self.user.has_host_network) else {
            return self.provided.left_out.push(LeftOut::Unreadable(source.to_owned()));
        };
        self.provided
            .left_out
            .extend(kept.had_secrets.then(|| LeftOut::Credentials(source.to_owned())));
        for named in &kept.certificates {
            let path =
                named.strip_prefix("~/").map_or(named.into(), |rest| self.user.home.join(rest));
            // A command may have written this file, to have any other shared.
            self.add_certificates(&path, "-----BEGIN CERTIFICATE-----");
        }
        // An engine without mounts can give nothing else in the place of a file in `/etc`.
        match !kept.had_secrets && place.starts_with("/etc") {
            true => self.provided.shared.push(place.to_owned()),
            false => self.provided.files.push((place.to_owned(), kept.text.into())),
        }
    }

    /// Shares a file of certificates, or those in a folder, if it has `proof` and no private key.
    fn add_certificates(&mut self, path: &Path, proof: &str) {
        if !path.is_absolute() || path.starts_with("/etc/ssl/certs") || path.starts_with("/usr") {
            return;
        }
        for file in certificates::files_at(path) {
            let Some(bytes) = self.read(&file) else { continue };
            let text = String::from_utf8_lossy(&bytes);
            if text.contains("PRIVATE KEY") {
                self.provided.left_out.push(LeftOut::Credentials(file));
            } else if text.contains(proof) {
                self.provided.shared.push(file);
            }
        }
    }
}
