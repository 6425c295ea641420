//! The `xn--` form of a name, for the letters on which every version of IDNA agrees.

use std::borrow::Cow;

use crate::Error;

/// Longer names cannot be valid, and the bound keeps the arithmetic below from overflowing.
const MAX_CHARS: usize = 254;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Script {
    Latin,
    Greek,
    Cyrillic,
    EastAsian,
}

/// Only left-to-right letters that IDNA neither maps nor normalises. That leaves out capitals,
/// combining marks, joiners, and `ß` and `ς`, which IDNA 2003 and 2008 convert differently.
fn script(letter: char) -> Option<Script> {
    match letter {
        'ĳ' | 'ŀ' | 'ŉ' | 'ς' => None,
        'a'..='z' | 'à'..='ž' | 'ș' | 'ț' if letter.is_lowercase() => Some(Script::Latin),
        'ά'..='ώ' => Some(Script::Greek),
        'а'..='џ' | 'ґ' => Some(Script::Cyrillic),
        'ぁ'..='ゖ' | 'ァ'..='ヺ' | 'ー' | '一'..='龥' | '가'..='힣' => {
            Some(Script::EastAsian)
        }
        _ => None,
    }
}

/// `name` with each part that is not ASCII in its `xn--` form.
pub(super) fn to_ascii(name: &str) -> Result<Cow<'_, str>, Error> {
    if name.is_ascii() {
        return Ok(name.into());
    }
    let convert = |label: &str| match label.to_ascii_lowercase() {
        label if label.is_ascii() => Some(label),
        label => is_plain(&label).then(|| format!("xn--{}", punycode(&label))),
    };
    let is_short = name.chars().count() <= MAX_CHARS;
    let labels: Option<Vec<_>> = is_short.then(|| name.split('.').map(convert).collect()).flatten();
    labels.map(|labels| labels.join(".").into()).ok_or_else(|| {
        Error::invalid(
            format!("{name:?} is not ASCII, and not plain lower-case letters of one script either"),
            "write its xn-- form, which `idn2 NAME` prints",
        )
    })
}

/// A mix of scripts is how a look-alike is made.
fn is_plain(label: &str) -> bool {
    let mut scripts = label.chars().filter(|c| !c.is_ascii_digit() && *c != '-').map(script);
    let first = scripts.next().flatten();
    let has_odd_hyphen = label.starts_with('-')
        || label.ends_with('-')
        || label.chars().skip(2).take(2).eq("--".chars());
    first.is_some() && scripts.all(|other| other == first) && !has_odd_hyphen
}

/// The encoding of RFC 3492.
fn punycode(label: &str) -> String {
    let digit = |value: u32| char::from(b"abcdefghijklmnopqrstuvwxyz0123456789"[value as usize]);
    let mut encoded: String = label.chars().filter(char::is_ascii).collect();
    let basic = encoded.len() as u32;
    encoded.extend((basic > 0).then_some('-'));
    let points = || label.chars().map(u32::from);
    let (mut floor, mut delta, mut bias, mut done) = (128, 0, 72, basic);
    while let Some(next) = points().filter(|point| *point >= floor).min() {
        delta += (next - floor) * (done + 1);
        for point in points().filter(|point| *point <= next) {
            if point < next {
                delta += 1;
                continue;
            }
            let mut rest = delta;
            for place in (36u32..).step_by(36) {
                let threshold = place.saturating_sub(bias).clamp(1, 26);
                if rest < threshold {
                    break;
                }
                encoded.push(digit(threshold + (rest - threshold) % (36 - threshold)));
                rest = (rest - threshold) / (36 - threshold);
            }
            encoded.push(digit(rest));
            bias = adapt(delta / if done == basic { 700 } else { 2 }, done + 1);
            (delta, done) = (0, done + 1);
        }
        (floor, delta) = (next + 1, delta + 1);
    }
    encoded
}

fn adapt(damped: u32, count: u32) -> u32 {
    let (mut delta, mut bias) = (damped + damped / count, 0);
    while delta > 455 {
        (delta, bias) = (delta / 35, bias + 36);
    }
    bias + 36 * delta / (delta + 38)
}
