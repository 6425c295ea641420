//! Git's configuration syntax.

use std::path::{Path, PathBuf};

use super::path_from_bytes;
use crate::{Environment, small_file};

/// Each key repeats its section's name, so a hostile file could make them take gigabytes. Once they
/// have taken this much, only those in sections as short as `core` or `include` are kept.
const KEY_BUDGET: usize = 16 << 20;
const SHORT_SECTION: usize = 16;
/// Git's own limit.
pub(super) const MAX_INCLUDE_DEPTH: usize = 10;

/// One `name = value` line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Setting {
    /// `section.name` or `section.subsection.name`, in lower case apart from the subsection.
    pub(super) key: String,
    pub(super) value: Vec<u8>,
}

impl Setting {
    /// The value as a path, with `~/` at `home` and a relative path starting at `base`.
    pub(super) fn path(&self, base: &Path, home: &Path) -> PathBuf {
        match self.value.strip_prefix(b"~/") {
            Some(rest) => home.join(path_from_bytes(rest)),
            None => base.join(path_from_bytes(&self.value)),
        }
    }

    /// Whether this includes another file, under a condition or not.
    pub(super) fn is_include(&self) -> bool {
        self.key == "include.path" || self.condition().is_some()
    }

    /// The condition of an `includeIf`.
    pub(super) fn condition(&self) -> Option<&str> {
        self.key.strip_prefix("includeif.")?.strip_suffix(".path")
    }
}

pub(super) fn xdg_dir(env: &Environment, home: &Path) -> PathBuf {
    env.path("XDG_CONFIG_HOME").map_or_else(|| home.join(".config"), Path::to_owned).join("git")
}

/// The files that git reads for every repository, in its order.
pub(super) fn global_files(env: &Environment, home: &Path) -> Vec<PathBuf> {
    let system = env.get("GIT_CONFIG_NOSYSTEM").is_none().then(|| PathBuf::from("/etc/gitconfig"));
    let global = match env.path("GIT_CONFIG_GLOBAL") {
        Some(path) => vec![path.to_owned()],
        None => vec![xdg_dir(env, home).join("config"), home.join(".gitconfig")],
    };
    system.into_iter().chain(global).collect()
}

pub(super) fn read(path: &Path) -> Vec<Setting> {
    small_file::read(path).map(|text| parse(&text)).unwrap_or_default()
}

/// The last value of `key`, which is the one that git uses.
pub(super) fn last<'s>(settings: &'s [Setting], key: &str) -> Option<&'s Setting> {
    settings.iter().rfind(|setting| setting.key == key)
}

/// Reads what it can: a malformed line is skipped.
pub(super) fn parse(text: &[u8]) -> Vec<Setting> {
    let mut rest = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    let (mut section, mut settings) = (String::new(), Vec::new());
    let mut spent = 0;
    while let [first, tail @ ..] = rest.trim_ascii_start() {
        if *first == b'[' {
            rest = tail;
            section = take_section(&mut rest);
        } else if first.is_ascii_alphabetic() {
            rest = rest.trim_ascii_start();
            let name = take_while(&mut rest, |byte| byte.is_ascii_alphanumeric() || byte == b'-');
            take_while(&mut rest, |byte| byte == b' ' || byte == b'\t');
            let value = match rest.strip_prefix(b"=") {
                Some(tail) => {
                    rest = tail;
                    take_value(&mut rest)
                }
                None => b"true".to_vec(),
            };
            if spent < KEY_BUDGET || section.len() <= SHORT_SECTION {
                spent += section.len();
                let name = String::from_utf8_lossy(name).to_ascii_lowercase();
                settings.push(Setting { key: format!("{section}.{name}"), value });
            }
        } else {
            rest = tail;
            take_while(&mut rest, |byte| byte != b'\n');
        }
    }
    settings
}

fn take_while<'t>(rest: &mut &'t [u8], keep: impl Fn(u8) -> bool) -> &'t [u8] {
    let (taken, tail) =
        rest.split_at(rest.iter().position(|&byte| !keep(byte)).unwrap_or(rest.len()));
    *rest = tail;
    taken
}

fn take_section(rest: &mut &[u8]) -> String {
    let mut section =
        take_while(rest, |byte| !b"]\"\n".contains(&byte)).trim_ascii().to_ascii_lowercase();
    if rest.split_off_first() == Some(&b'"') {
        section.push(b'.');
        while let Some(&byte) = rest.split_off_first().filter(|byte| !b"\"\n".contains(byte)) {
            section.extend(if byte == b'\\' { rest.split_off_first() } else { Some(&byte) });
        }
        *rest = rest.strip_prefix(b"]").unwrap_or(rest);
    }
    String::from_utf8_lossy(&section).into_owned()
}

fn take_value(rest: &mut &[u8]) -> Vec<u8> {
    let (mut value, mut kept, mut quoted) = (Vec::new(), 0, false);
    while let Some(&byte) = rest.split_off_first() {
        match byte {
            b'\n' => break,
            b'#' | b';' if !quoted => drop(take_while(rest, |byte| byte != b'\n')),
            b' ' | b'\t' | b'\r' if !quoted => value.extend((!value.is_empty()).then_some(byte)),
            _ => {
                match byte {
                    b'"' => quoted = !quoted,
                    b'\\' => value.extend(take_escape(rest)),
                    _ => value.push(byte),
                }
                kept = value.len();
            }
        }
    }
    value.truncate(kept);
    value
}

fn take_escape(rest: &mut &[u8]) -> Option<u8> {
    *rest = rest.strip_prefix(b"\r").unwrap_or(rest);
    match rest.split_off_first()? {
        b'\n' => None,
        b'n' => Some(b'\n'),
        b't' => Some(b'\t'),
        b'b' => Some(8),
        &other => Some(other),
    }
}

/// Writes settings whose keys have no special characters.
pub(super) fn render<'s>(settings: impl Iterator<Item = &'s Setting>) -> Vec<u8> {
    let mut text = Vec::new();
    for Setting { key, value } in settings {
        let (section, name) = key.rsplit_once('.').unwrap_or_default();
        let header = match section.split_once('.') {
            Some((section, subsection)) => format!("[{section} \"{subsection}\"]"),
            None => format!("[{section}]"),
        };
        text.extend(format!("{header}\n\t{name} = \"").bytes());
        for &byte in value {
            match byte {
                b'"' | b'\\' => text.extend([b'\\', byte]),
                b'\n' => text.extend(b"\\n"),
                _ => text.push(byte),
            }
        }
        text.extend(b"\"\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let saved = b"\xef\xbb\xbf; hi\r\n[User] Name = \"Ada \"\\\r\nL  # no\r\n[includeIf \"gitdir:~/W\\\"/\"]\r\n path=x\r\n[core]\r\nbare\r\n";
        let read: Vec<_> = parse(saved)
            .into_iter()
            .map(|s| format!("{}={}", s.key, s.value.escape_ascii()))
            .collect();
        assert_eq!(read, ["user.name=Ada L", "includeif.gitdir:~/W\"/.path=x", "core.bare=true"]);
    }

    #[test]
    fn a_long_section_with_many_keys_neither_fills_memory_nor_hides_what_follows() {
        let text =
            format!("[{}]\n{}[core]\nhooksPath = x\n", "s".repeat(32_000), "a\n".repeat(16_000));
        let settings = parse(text.as_bytes());
        assert!(settings.iter().map(|setting| setting.key.len()).sum::<usize>() < 2 * KEY_BUDGET);
        assert_eq!(last(&settings, "core.hookspath").unwrap().value, b"x");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_value_survives_writing_and_reading(value in vec(any::<u8>(), 0..40)) {
            let settings = [Setting { key: "filter.lfs.clean".into(), value }];
            prop_assert_eq!(parse(&render(settings.iter())), settings);
        }
    }
}
