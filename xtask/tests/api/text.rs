//! Tokens as one line of source text.

use std::collections::BTreeMap;

use quote::ToTokens;

/// Source text without the spaces that tokens are printed with.
pub(crate) fn text(tokens: impl ToTokens) -> String {
    let gaps = [
        (" :: ", "::"),
        (" < ", "<"),
        ("< ", "<"),
        (" >", ">"),
        ("& ", "&"),
        (" ,", ","),
        (" (", "("),
        (" :", ":"),
        (" ;", ";"),
        ("# [", "#["),
        (",)", ")"),
        ("->(", "-> ("),
        ("=(", "= ("),
        // Whether a function changes its own copy of an argument is no promise.
        ("(mut ", "("),
        (", mut ", ", "),
    ];
    let printed = tokens.to_token_stream().to_string();
    gaps.iter().fold(printed, |text, (gap, closed)| text.replace(gap, closed))
}

fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || "_:".contains(character)
}

/// The words of `line`, where `a::b` is one.
pub(crate) fn paths(line: &str) -> impl Iterator<Item = &str> {
    line.split(|character| !is_in_path(character))
}

/// `line`, with each path whose first word is in `imports` written in full.
pub(crate) fn qualified(line: &str, imports: &BTreeMap<String, Vec<String>>) -> String {
    let pieces = line.split_inclusive(|character| !is_in_path(character)).map(|piece| {
        let path = piece.trim_end_matches(|character| !is_in_path(character));
        let first = path.split("::").next().unwrap_or_default();
        match imports.get(first) {
            Some(import) => piece.replacen(first, &import.join("::"), 1),
            None => piece.to_owned(),
        }
    });
    pieces.collect()
}
