//! Git's configuration files, as a list of settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gix_config::parse::{EventRef, Events};

use crate::{path_from_bytes, small_file};

/// Git's own limit.
pub(crate) const MAX_INCLUDE_DEPTH: usize = 10;

/// What stands between square brackets.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Section {
    /// In lower case.
    pub(crate) name: String,
    pub(crate) subsection: Option<Vec<u8>>,
}

impl Section {
    /// Whether the key `name` in here matches `pattern`, as for [`Setting::is`].
    pub(crate) fn has(&self, name: &str, pattern: &str) -> bool {
        let Some(rest) = pattern.strip_prefix(self.name.as_str()) else { return false };
        let rest = match &self.subsection {
            None => rest.strip_prefix('.'),
            Some(own) => (rest.strip_prefix('.').and_then(|rest| rest.split_once('.')))
                .filter(|(wanted, _)| *wanted == "*" || wanted.as_bytes() == own)
                .map(|(_, rest)| rest),
        };
        rest.is_some_and(|wanted| wanted == "*" || wanted == name)
    }
}

/// One `name = value` line.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setting {
    /// Shared, or a long name above many keys would take gigabytes.
    pub(crate) section: Arc<Section>,
    /// In lower case.
    pub(crate) name: String,
    pub(crate) value: Vec<u8>,
}

impl Setting {
    /// Whether its key is `pattern`, which is in lower case and may have `*` for a subsection or
    /// for a name.
    pub fn is(&self, pattern: &str) -> bool {
        self.section.has(&self.name, pattern)
    }

    /// The value as a path, with `~/` at `home` and a relative path starting at `base`.
    pub(crate) fn path(&self, base: &Path, home: &Path) -> PathBuf {
        expand(&self.value, base, home)
    }

    /// Whether this includes another file, under a condition or not.
    pub(crate) fn is_include(&self) -> bool {
        !self.value.is_empty() && (self.is("include.path") || self.is("includeif.*.path"))
    }
}

pub(crate) fn expand(path: &[u8], base: &Path, home: &Path) -> PathBuf {
    match path.strip_prefix(b"~/") {
        Some(rest) => home.join(path_from_bytes(rest)),
        None => base.join(path_from_bytes(path)),
    }
}

/// Git refuses to work with a malformed file, so it obeys nothing in one.
pub(crate) fn read(path: &Path) -> Vec<Setting> {
    small_file::read(path).and_then(|text| parse(&text)).unwrap_or_default()
}

/// The last value of `key`, which is the one that git uses.
pub(crate) fn last<'s>(settings: &'s [Setting], key: &str) -> Option<&'s Setting> {
    settings.iter().rfind(|setting| setting.is(key))
}

/// The settings in `text`, unless it is malformed.
pub fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    let (mut section, mut settings) = (Arc::default(), Vec::new());
    let (mut name, mut written) = (String::new(), None::<Vec<u8>>);
    for event in Events::from_bytes(text, None).ok()?.iter() {
        match event {
            EventRef::SectionHeader { name, subsection_name, .. } => {
                let subsection = subsection_name.map(|name| name.to_vec());
                section = Arc::new(Section { name: name.to_string().to_lowercase(), subsection });
            }
            EventRef::SectionValueName(next) => name = next.to_string().to_lowercase(),
            EventRef::KeyValueSeparator => written = Some(Vec::new()),
            EventRef::ValueNotDone(part) => written.get_or_insert_default().extend(part.iter()),
            EventRef::Value(part) | EventRef::ValueDone(part) => {
                // A name alone means yes.
                let value = written.take().map_or(b"true".to_vec(), |start| {
                    gix_config::value::normalize(&[&start[..], part].concat()[..]).to_vec()
                });
                let name = std::mem::take(&mut name);
                settings.push(Setting { section: Arc::clone(&section), name, value });
            }
            EventRef::Comment { .. } | EventRef::Newline(_) | EventRef::Whitespace(_) => {}
        }
    }
    Some(settings)
}

/// The comments in `text`, which its settings leave out.
pub(crate) fn comments(text: &[u8]) -> Option<Vec<Vec<u8>>> {
    let comment = |event: EventRef<'_>| match event {
        EventRef::Comment { text, .. } => Some(text.to_vec()),
        _ => None,
    };
    Some(Events::from_bytes(text, None).ok()?.iter().filter_map(comment).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let saved = b"\xef\xbb\xbf; hi\r\n[User] Name = \"Ada \"\\\r\nL  # no\r\n[includeIf \"gitdir:~/W\\\"/\"]\r\n path=x\r\n[core]\r\nbare\r\n";
        let clean = b"[user]\nname = Ada L\n[includeif \"gitdir:~/W\\\"/\"]\npath = x\n[core]\nbare = true\n";
        let settings = parse(saved).unwrap();
        assert_eq!(settings, parse(clean).unwrap());
        assert_eq!(settings[0].value, b"Ada L");
        assert_eq!(settings[1].section.subsection.as_deref(), Some(&b"gitdir:~/W\"/"[..]));
    }

    #[test]
    fn a_long_section_with_many_keys_is_kept_once_and_hides_nothing() {
        let text =
            format!("[{}]\n{}[core]\nhooksPath = x\n", "s".repeat(32_000), "a\n".repeat(16_000));
        let settings = parse(text.as_bytes()).unwrap();
        assert_eq!(Arc::strong_count(&settings[0].section), 16_000);
        assert_eq!(last(&settings, "core.hookspath").unwrap().value, b"x");
    }

    #[test]
    fn a_pattern_tells_a_subsection_from_a_name() {
        let settings = parse(b"[color \"diff\"]\nmeta = x\n[color]\nui = x\n[colors]\nui = x\n");
        let matching = |pattern| -> Vec<_> {
            settings.iter().flatten().map(|setting| setting.is(pattern)).collect()
        };
        assert_eq!(matching("color.*"), [false, true, false]);
        assert_eq!(matching("color.*.*"), [true, false, false]);
        assert_eq!(matching("color.diff.meta"), [true, false, false]);
        assert_eq!(matching("color.grep.meta"), [false, false, false]);
    }
}
