//! Handing a GitHub token to `gh` and `git`.

use std::ffi::{OsStr, OsString};

use crate::{Result, invalid};

pub(crate) const GITHUB_TOKENS: [&str; 2] = ["GITHUB_TOKEN", "GH_TOKEN"];

/// The variables that let `gh` and `git` use `token` for github.com, with no file written.
///
/// `count` is the `GIT_CONFIG_COUNT` that the sandbox would have otherwise; the new pairs follow.
pub fn github_variables(token: &OsStr, count: Option<&OsStr>) -> Result<Vec<(String, OsString)>> {
    let first = match count.filter(|count| !count.is_empty()) {
        None => 0,
        Some(count) => {
            let number = count.to_str().and_then(|count| count.trim().parse::<u32>().ok());
            u64::from(number.ok_or_else(|| {
                invalid("GIT_CONFIG_COUNT is not a number", "correct it, or do not pass it")
            })?)
        }
    };
    let mut key = String::from("url.https://x-access-token:");
    for &byte in token.as_encoded_bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            key.push(byte.into());
        } else {
            key.push_str(&format!("%{byte:02X}"));
        }
    }
    key.push_str("@github.com/.insteadOf");
    let mut variables = Vec::from(GITHUB_TOKENS.map(|name| (name.to_owned(), token.to_owned())));
    variables.push(("GIT_CONFIG_COUNT".to_owned(), (first + 2).to_string().into()));
    for (index, prefix) in (first..).zip(["https://github.com/", "git@github.com:"]) {
        variables.push((format!("GIT_CONFIG_KEY_{index}"), key.as_str().into()));
        variables.push((format!("GIT_CONFIG_VALUE_{index}"), prefix.into()));
    }
    Ok(variables)
}
