//! The difference between two configurations, key by key, and making it in a third.

use std::collections::{BTreeMap, BTreeSet};

use gix_config::File;
use gix_config::file::Metadata;

use crate::config::{self, Section, Setting};

/// Each edit searches the file, so a change of more keys is only taken or left as a whole.
const MAX_EDITS: usize = 2_000;

/// The values of each key in a section.
pub(crate) type Keys = BTreeMap<String, Vec<Vec<u8>>>;
/// A configuration, or edits to one, in which a key without values is one to remove.
pub(crate) type Table = BTreeMap<Section, Keys>;

pub(crate) fn table(settings: &[Setting]) -> Table {
    let mut table = Table::new();
    for run in settings.chunk_by(|a, b| std::sync::Arc::ptr_eq(&a.section, &b.section)) {
        let keys = table.entry((*run[0].section).clone()).or_default();
        for setting in run {
            keys.entry(setting.name.clone()).or_default().push(setting.value.clone());
        }
    }
    table
}

pub(crate) fn parse(text: &[u8]) -> Option<Table> {
    config::parse(text).map(|settings| table(&settings))
}

pub(crate) fn values<'t>(table: &'t Table, section: &Section, name: &str) -> &'t [Vec<u8>] {
    table.get(section).and_then(|keys| keys.get(name)).map_or(&[], Vec::as_slice)
}

/// The edits that turn `from` into `to`.
pub(crate) fn between(from: &Table, to: &Table) -> Table {
    let none = Keys::new();
    let of_section = |section: &Section| {
        let [old, new] = [from, to].map(|table| table.get(section).unwrap_or(&none));
        let changed = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name));
        let keys: Keys = changed
            .map(|name| (name.clone(), new.get(name).cloned().unwrap_or_default()))
            .collect();
        (!keys.is_empty()).then(|| (section.clone(), keys))
    };
    from.keys()
        .chain(to.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .filter_map(of_section)
        .collect()
}

/// `text` with `edits` made, and all else as it was written.
pub(crate) fn apply(text: &[u8], edits: &Table) -> Option<Vec<u8>> {
    if edits.is_empty() {
        return Some(text.to_vec());
    }
    if edits.values().flat_map(Keys::values).map(|it| it.len().max(1)).sum::<usize>() > MAX_EDITS {
        return None;
    }
    // A key must not be added to the end of the last line.
    let end: &[u8] = if text.is_empty() || text.ends_with(b"\n") { b"" } else { b"\n" };
    let whole = [text, end].concat();
    let mut file =
        File::from_bytes_no_includes(&whole, Metadata::api(), Default::default()).ok()?;
    for (section, keys) in edits {
        edit_section(&mut file, section, keys)?;
    }
    let edited: Vec<u8> = file.to_bstring().into();
    // What the host's git is to obey must read back as exactly these edits.
    let made = between(&parse(text)?, &parse(&edited)?);
    let is_asked = |(section, keys): (&Section, &Keys)| {
        keys.iter().all(|(name, new)| edits.get(section).and_then(|it| it.get(name)) == Some(new))
    };
    made.iter().all(is_asked).then_some(edited)
}

/// A file with `settings` in their order, on which an include depends.
pub(crate) fn render(settings: &[Setting]) -> Option<Vec<u8>> {
    let mut file = File::new(Metadata::api());
    for run in settings.chunk_by(|a, b| a.section == b.section) {
        let Section { name, subsection } = &*run[0].section;
        let subsection = subsection.as_deref().map(|it| gix_config::AsBStr::as_bstr(it).to_owned());
        let mut section = file.new_section(name, subsection).ok()?;
        for Setting { name, value, .. } in run {
            section.push(name, gix_config::AsBStr::as_bstr(&value[..])).ok()?;
        }
    }
    Some(file.to_bstring().into())
}

fn edit_section(file: &mut File, section: &Section, keys: &Keys) -> Option<()> {
    let subsection = section.subsection.as_deref();
    let ids: Vec<_> = (file.sections_by_name(&section.name).into_iter().flatten())
        .filter(|it| it.header().subsection_name().map(|name| &**name) == subsection)
        .map(|it| it.id())
        .collect();
    for &id in &ids {
        let mut old = file.section_mut_by_id(id)?;
        for name in keys.keys() {
            while old.remove(name).is_some() {}
        }
    }
    for (name, value) in keys.iter().flat_map(|(name, all)| all.iter().map(move |it| (name, it))) {
        let subsection = subsection.map(gix_config::AsBStr::as_bstr);
        let mut last = file.section_mut_or_create_new(&section.name, subsection).ok()?;
        last.push(name, gix_config::AsBStr::as_bstr(&value[..])).ok()?;
    }
    // As git does, when the last key has gone.
    for id in ids {
        let left = file.section_mut_by_id(id)?;
        if left.num_values() == 0 && config::comments(&left.to_bstring())?.is_empty() {
            file.remove_section_by_id(id);
        }
    }
    Some(())
}

/// The configuration `onto`, with the keys changed that differ between `from` and `to`. If that
/// would lose something, because `to` is malformed or has other comments, it is `to`.
pub fn replay(from: &[u8], to: &[u8], onto: &[u8]) -> Vec<u8> {
    let replayed = || {
        (from != onto || config::comments(from)? == config::comments(to)?).then_some(())?;
        apply(onto, &between(&parse(from)?, &parse(to)?))
    };
    replayed().unwrap_or_else(|| to.to_vec())
}

/// The names of the keys that differ between two configurations.
pub fn changed_keys(from: &[u8], to: &[u8]) -> Vec<String> {
    let edits =
        parse(from).zip(parse(to)).map(|(from, to)| between(&from, &to)).unwrap_or_default();
    let names = edits.iter().flat_map(|(section, keys)| {
        let subsection = section.subsection.as_deref().map(String::from_utf8_lossy);
        let middle = subsection.map(|name| format!("{name}.")).unwrap_or_default();
        keys.keys().map(move |name| format!("{}.{middle}{name}", section.name))
    });
    names.take(MAX_EDITS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_edit_keeps_what_the_user_changed_meanwhile_as_it_was_written() {
        let from = b"[a]\n\tgone = 1\n[b]\n\tx = 1\n";
        let to = b"[b]\n\tx = 2\n[c \"D\"]\n\ty = 3\n";
        let onto = b"# mine\n[a]\n\tgone = 1\n[b]\n\tMine=1\n\tx = 1";
        let replayed = String::from_utf8(replay(from, to, onto)).unwrap();
        let unspaced = replayed.replace(' ', "");
        assert_eq!(unspaced, "#mine\n[b]\n\tMine=1\n\tx=2\n[c\"D\"]\n\ty=3\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_value_survives_writing_and_reading(value in vec(1..=255u8, 0..40)) {
            let section = Section { name: "filter".into(), subsection: Some(b"l\"f\\s".to_vec()) };
            let edits = Table::from([(section, Keys::from([("clean".into(), vec![value])]))]);
            prop_assert_eq!(parse(&apply(b"", &edits).unwrap()).unwrap(), edits);
        }
    }
}
