//! What a command holds in place of a secret.

use ring::digest::{SHA256, digest};

/// Clients tell one kind of token from another by these. The longest that fits comes first.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "sk-ant-api03-", "sk-ant-oat01-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-v1-",
    "sk_live_", "sk_test_", "github_pat_", "glpat-", "AIza", "eyJ",
];
const FEWEST_REPLACED: usize = 4;
const ALPHABETS: [&[u8]; 3] =
    [b"0123456789", b"abcdefghijklmnopqrstuvwxyz", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"];

/// A known prefix, or a short word such as that of `ghp_` or `sk-`.
fn prefix_length(value: &[u8]) -> usize {
    let word = value.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
    let is_word = (2..=4).contains(&word) && matches!(value.get(word), Some(b'-' | b'_'));
    let known = PREFIXES.iter().find(|prefix| value.starts_with(prefix.as_bytes()));
    known.map_or(if is_word { word + 1 } else { 0 }, |prefix| prefix.len())
}

/// The length, prefix and punctuation of `value`, and letters and digits of the kinds that it has,
/// chosen by `seed` alone. `None` if too little would differ.
pub(crate) fn like(value: &[u8], seed: &[u8]) -> Option<Vec<u8>> {
    let (prefix, rest) = value.split_at(prefix_length(value));
    let is_kept = |byte: &u8| byte.is_ascii_punctuation() || *byte == b' ';
    let replaced: Vec<u8> = rest.iter().copied().filter(|byte| !is_kept(byte)).collect();
    let is_hex = replaced.iter().all(u8::is_ascii_hexdigit);
    let used = ALPHABETS.into_iter().filter(|all| replaced.iter().any(|byte| all.contains(byte)));
    let alphabet: Vec<u8> =
        used.flatten().copied().filter(|byte| !is_hex || byte.is_ascii_hexdigit()).collect();
    (replaced.len() >= FEWEST_REPLACED && !alphabet.is_empty()).then_some(())?;

    let blocks = (0u64..).map(|count| digest(&SHA256, &[seed, &count.to_be_bytes()].concat()));
    let mut random = blocks.flat_map(|block| block.as_ref().to_vec());
    let mut pick = || alphabet[usize::from(random.next().unwrap_or_default()) % alphabet.len()];
    let mut draw = || {
        let rest = rest.iter().map(|byte| if is_kept(byte) { *byte } else { pick() });
        Some(prefix.iter().copied().chain(rest).collect::<Vec<_>>())
    };
    std::iter::from_fn(&mut draw).find(|drawn| drawn != value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(value: &str, seed: &str) -> String {
        String::from_utf8(like(value.as_bytes(), seed.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn it_has_the_shape_of_the_value_and_nothing_else_of_it() {
        for (value, other, prefix) in [
            ("sk-ant-api03-Dummy0-value1", "sk-ant-api03-0therV-ALUEx2", "sk-ant-api03-"),
            ("ghp_DummyValue0123456789", "ghp_9876543210eulaVymmuD", "ghp_"),
            ("abcdef01-2345-6789-abcd", "0123abcd-ffff-0000-1a2b", ""),
        ] {
            let stand_in = of(value, "one");
            assert!(stand_in.starts_with(prefix) && stand_in.len() == value.len(), "{stand_in}");
            assert_eq!(stand_in.rfind('-'), value.rfind('-'));
            assert_eq!(stand_in, of(other, "one"));
            assert!(stand_in != value && stand_in != of(value, "two"));
        }
        assert!(of("0123456789abcdef0123", "one").bytes().all(|byte| byte.is_ascii_hexdigit()));
    }

    #[test]
    fn a_value_that_is_all_shape_has_none() {
        for value in ["sk-ant-api03-", "!?-+!?-+a", "üüüüüüüü"] {
            assert_eq!(like(value.as_bytes(), b"one"), None, "{value}");
        }
    }
}
