//! The name of an instance.

use std::fmt;

/// A name that is safe as a file name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl std::str::FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_valid = text.len() <= 64
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.chars().all(|next| next.is_ascii_alphanumeric() || "._-".contains(next));
        is_valid.then(|| Self(text.into())).ok_or(
            "use up to 64 letters, digits, `.`, `_` and `-`, and begin with a letter or digit",
        )
    }
}

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
