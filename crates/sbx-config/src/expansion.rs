//! The caller's variables in a value, as Visor writes them.

use std::ffi::OsString;

use crate::Resolver;

/// Fills in `$NAME`, `${NAME}` and `${{ env.NAME }}`. As in Visor, a name is in capitals, and one
/// that is unset or empty stays as it is written.
pub(crate) fn expand(mut text: &str, resolver: &impl Resolver) -> OsString {
    let mut expanded = OsString::new();
    while let Some((before, after)) = text.split_once('$') {
        let found = reference(after).and_then(|(name, rest)| {
            Some((resolver.variable(name).filter(|value| !value.is_empty())?, rest))
        });
        let (value, rest) = found.unwrap_or(("$".as_ref(), after));
        expanded.extend([before.as_ref(), value]);
        text = rest;
    }
    expanded.push(text);
    expanded
}

/// The name in the reference that follows a `$`, and the text after it.
fn reference(text: &str) -> Option<(&str, &str)> {
    if let Some(inner) = text.strip_prefix("{{") {
        let (name, rest) = name(inner.trim_start().strip_prefix("env.")?)?;
        Some((name, rest.trim_start().strip_prefix("}}")?))
    } else if let Some(inner) = text.strip_prefix('{') {
        let (name, rest) = name(inner)?;
        Some((name, rest.strip_prefix('}')?))
    } else {
        name(text)
    }
}

fn name(text: &str) -> Option<(&str, &str)> {
    let is_first = |c: char| c.is_ascii_uppercase() || c == '_';
    let rest = text.strip_prefix(is_first)?;
    let rest = rest.trim_start_matches(|c: char| is_first(c) || c.is_ascii_digit());
    Some(text.split_at(text.len() - rest.len()))
}
