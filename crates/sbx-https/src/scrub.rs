//! Replacing secrets in a stream, however it is cut into chunks. No length changes.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hyper::body::Bytes;
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// A shorter part of a value would also be found in text that has nothing to do with it.
const SHORTEST_RUN: usize = 8;
/// How much of a value without a prefix decides whether the end of a chunk is held back.
const FEWEST_COMPARED: usize = 3;

/// One spelling of a secret, and what takes its place.
pub(crate) struct Pattern {
    finder: Finder<'static>,
    replacement: Vec<u8>,
    /// How many leading bytes the two share, which can pass before it is known what follows.
    public: usize,
}

impl Pattern {
    /// The replacement is cut or padded, since a rotated secret may have another length.
    pub(crate) fn new(secret: &[u8], mut replacement: Vec<u8>) -> Self {
        replacement.resize(secret.len(), b'x');
        let public = secret.iter().zip(&replacement).take_while(|(one, two)| one == two).count();
        Self { finder: Finder::new(secret).into_owned(), replacement, public }
    }

    /// For `value` as it is, with its punctuation escaped, and at each offset in either base64.
    pub(crate) fn all(value: &[u8], stand_in: &[u8]) -> Vec<Self> {
        let spellings = |bytes: &[u8]| {
            let in_url = percent_encode(bytes, RESERVED).to_string().into_bytes();
            let in_json = bytes.split(|byte| *byte == b'/').collect::<Vec<_>>().join(&b"\\/"[..]);
            let mut all = vec![bytes.to_vec(), in_url, in_json];
            for (base64, offset) in [STANDARD_NO_PAD, URL_SAFE_NO_PAD]
                .iter()
                .flat_map(|it| [0, 1, 2].map(|at| (it, at)))
            {
                let text = base64.encode([&[0, 0][..offset], bytes].concat()).into_bytes();
                // The characters at the ends also depend on what is around the value.
                all.push(text[(offset * 4).div_ceil(3)..(offset + bytes.len()) * 4 / 3].to_vec());
            }
            // However the rest is escaped, these stay as they are.
            let is_escaped =
                |byte: &u8| byte.is_ascii_punctuation() && !b"-._".contains(byte) || *byte == b' ';
            all.extend(
                bytes.split(is_escaped).filter(|run| run.len() >= SHORTEST_RUN).map(Vec::from),
            );
            all
        };
        let others = spellings(stand_in).into_iter().chain(std::iter::repeat(stand_in.to_vec()));
        let mut patterns: Vec<Self> = Vec::new();
        for (secret, replacement) in spellings(value).into_iter().zip(others) {
            if patterns.iter().all(|known| known.finder.needle() != secret) {
                patterns.push(Self::new(&secret, replacement));
            }
        }
        patterns
    }

    /// Where the secret may have begun, if more bytes follow. The bytes past its start are not
    /// compared: a command that can make a server echo its guesses would see which ones are held.
    fn unfinished_in(&self, bytes: &[u8]) -> Option<usize> {
        let secret = self.finder.needle();
        let start = &secret[..self.public.max(FEWEST_COMPARED).min(secret.len())];
        let window = bytes.iter().rev().take(secret.len() - 1);
        let from = bytes.len() - window.take_while(|byte| !byte.is_ascii_control()).count();
        (from..bytes.len()).find(|&at| bytes[at..].iter().zip(start).all(|(one, two)| one == two))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Scrubber {
    /// The longest first, since one may hold another.
    patterns: Vec<Arc<Pattern>>,
    /// The end of the stream as it came, if a secret may begin there, and how much of it has passed.
    tail: Vec<u8>,
    passed: usize,
}

impl Scrubber {
    pub(crate) fn new(patterns: impl IntoIterator<Item = Arc<Pattern>>) -> Self {
        let mut patterns = Vec::from_iter(patterns);
        patterns.sort_by_key(|pattern| std::cmp::Reverse(pattern.replacement.len()));
        Self { patterns, ..Self::default() }
    }

    pub(crate) fn has_secrets(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Whether the name of a header, which has lost its case, holds a secret.
    pub(crate) fn is_in_name(&self, name: &str) -> bool {
        self.patterns.iter().map(|pattern| pattern.finder.needle()).any(|secret| {
            name.as_bytes().windows(secret.len()).any(|part| part.eq_ignore_ascii_case(secret))
        })
    }

    /// For bytes that are not part of the stream.
    pub(crate) fn whole(&self, mut bytes: Bytes) -> Bytes {
        for Pattern { finder, replacement, .. } in self.patterns.iter().map(Arc::as_ref) {
            if finder.find(&bytes).is_some() {
                let mut copy = bytes.to_vec();
                for at in finder.find_iter(&bytes) {
                    copy[at..][..replacement.len()].copy_from_slice(replacement);
                }
                bytes = copy.into();
            }
        }
        bytes
    }

    /// What can be passed on, now that `chunk` has arrived.
    pub(crate) fn push(&mut self, chunk: Bytes) -> Bytes {
        let joined =
            if self.tail.is_empty() { chunk } else { [&self.tail, &chunk[..]].concat().into() };
        let longest = self.patterns.first().map_or(0, |pattern| pattern.replacement.len());
        let (mut kept_from, mut held_from) = (joined.len(), joined.len());
        for pattern in &self.patterns {
            if let Some(at) = pattern.unfinished_in(&joined) {
                // It may also be the end of another secret, which must be found again.
                kept_from = kept_from.min(at.saturating_sub(longest));
                held_from = held_from.min(at + pattern.public);
            }
        }
        let passing = self.passed..held_from.max(self.passed);
        (self.tail, self.passed) = (joined[kept_from..].to_vec(), passing.end - kept_from);
        self.whole(joined).slice(passing)
    }

    /// What was held back, once the stream has ended.
    pub(crate) fn finish(&mut self) -> Bytes {
        let (tail, passed) = (std::mem::take(&mut self.tail), std::mem::take(&mut self.passed));
        self.whole(tail.into()).split_off(passed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PAIRS: [(&str, &str); 2] =
        [("sk-sk-dummy/01", "sk-qq-zzzzz/99"), ("abab0123", "ffff9999")];

    fn scrubber() -> Scrubber {
        let patterns =
            PAIRS.map(|(value, stand_in)| Pattern::all(value.as_ref(), stand_in.as_ref()));
        Scrubber::new(patterns.into_iter().flatten().map(Arc::new))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn no_cut_changes_the_result(
            pieces in prop::collection::vec(
                prop::sample::select(&["sk-", "s", "ab", "\n", "x", PAIRS[0].0, PAIRS[1].0][..]), 0..12),
            size in 1..20usize,
        ) {
            let (text, mut scrubber) = (pieces.concat(), scrubber());
            let mut passed = Vec::new();
            for chunk in text.as_bytes().chunks(size) {
                passed.extend(scrubber.push(chunk.to_vec().into()));
            }
            passed.extend(scrubber.finish());
            let expected = PAIRS.iter().fold(text, |text, (value, other)| text.replace(value, other));
            prop_assert_eq!(String::from_utf8(passed).unwrap(), expected);
        }
    }

    #[test]
    fn other_spellings_are_replaced_too() {
        let whole = |text: String| String::from_utf8(scrubber().whole(text.into()).into()).unwrap();
        assert_eq!(
            whole("sk-sk-dummy%2F01 sk-sk-dummy\\/01".into()),
            "sk-qq-zzzzz%2F99 sk-qq-zzzzz\\/99"
        );
        assert_eq!(whole("sk-sk-dummy\\u002f01".into()), "sk-qq-zzzzz\\u002f01");
        for user in ["a:", "ab:", "abc:"] {
            let encoded = whole(STANDARD_NO_PAD.encode(format!("{user}{} and more", PAIRS[0].0)));
            let decoded = String::from_utf8(STANDARD_NO_PAD.decode(encoded).unwrap()).unwrap();
            assert!(decoded.contains("-qq-zzzzz/9"), "{decoded}");
        }
    }

    #[test]
    fn what_is_held_does_not_tell_a_right_guess_from_a_wrong_one() {
        let passed = |text: &'static str| scrubber().push(text.into()).len();
        assert_eq!([passed("..sk-sk-du"), passed("..sk-xx-xx")], [5, 5]);
        assert_eq!([passed("..abab01"), passed("..abaxxx")], [2, 2]);
        assert_eq!([passed("data: sk-sk\n\n"), passed("news")], [13, 4]);
    }
}
