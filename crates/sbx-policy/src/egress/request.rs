//! `--allow-request`: which HTTP requests may reach a host.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{AllowRule, Port, Target};
use crate::Error;

/// What a rule or a shell's quotes would read as something else.
const SPECIAL: &AsciiSet = &CONTROLS.add(b' ').add(b'\'').add(b'*');

/// `--allow-request`: `METHOD HOST[:PORT]/PATH`. `*` is any method or one segment of the path, and
/// `**` any number of segments. The query is not looked at.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestRule {
    method: String,
    host: AllowRule,
    /// Without its first `/`.
    path: String,
}

impl RequestRule {
    /// The host and ports.
    pub fn host(&self) -> &AllowRule {
        &self.host
    }

    /// `path` is as it was sent, and starts with `/`.
    pub(super) fn matches(&self, method: &str, path: &str) -> bool {
        let Some(path) = path.strip_prefix('/') else { return false };
        // Where every path is allowed, it does not matter how a server reads this one.
        (self.method == "*" || self.method == method)
            && (self.path == "**" || path_matches(&self.path, path))
    }

    /// The text of the rule that allows just this request, if any can.
    pub(super) fn text_for(method: &str, target: &Target, path: &str) -> Option<String> {
        let host = if target.port() == Port::HTTPS {
            target.host().to_string()
        } else {
            target.to_string()
        };
        let text = format!("{method} {host}{}", utf8_percent_encode(path, SPECIAL));
        text.parse::<Self>().is_ok_and(|rule| rule.matches(method, path)).then_some(text)
    }
}

/// Follows every place in the pattern at once, so the time is the product of the two lengths.
fn path_matches(pattern: &str, path: &str) -> bool {
    let pattern: Vec<_> = pattern.split('/').collect();
    let skip_empty = |mut reached: Vec<bool>| {
        for (at, _) in pattern.iter().enumerate().filter(|(_, part)| **part == "**") {
            reached[at + 1] |= reached[at];
        }
        reached
    };
    let mut reached = skip_empty((0..=pattern.len()).map(|at| at == 0).collect());
    let mut segments = path.split('/').peekable();
    while let Some(segment) = segments.next() {
        let (is_plain, is_last) = (is_plain(segment), segments.peek().is_none());
        let mut next = vec![false; reached.len()];
        for (at, part) in pattern.iter().enumerate().filter(|(at, _)| reached[*at]) {
            match *part {
                "**" => next[at] |= is_plain || segment.is_empty() && is_last,
                "*" => next[at + 1] |= is_plain,
                _ => {
                    next[at + 1] |= decoded(segment).is_some() && decoded(segment) == decoded(part)
                }
            }
        }
        reached = skip_empty(next);
    }
    reached[pattern.len()]
}

/// `None` for a broken escape, or for bytes that are not text.
fn decoded(segment: &str) -> Option<String> {
    let is_escape = |after: &str| {
        after.as_bytes().get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit))
    };
    segment.split('%').skip(1).all(is_escape).then_some(())?;
    let text = percent_decode_str(segment).decode_utf8().ok()?;
    (!text.contains(char::is_control)).then(|| text.into_owned())
}

/// Whether some server drops it or climbs by it: `..`, but also `..;x`, `.. ` and nothing at all.
fn moves(segment: &str) -> bool {
    segment.split(';').next().unwrap_or_default().chars().all(|it| it == '.' || it.is_whitespace())
}

/// Whether every server takes it for one name.
fn is_plain(segment: &str) -> bool {
    decoded(segment).is_some_and(|text| !moves(&text) && !text.contains(['/', '\\', '%']))
}

impl FromStr for RequestRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The text is not repeated: a URL may hold a password.
        let refuse = |why: &str| {
            let hint = "write 'METHOD HOST[:PORT]/PATH', such as 'GET api.example.com/repos/me/**'";
            Error::invalid(format!("the request rule {why}"), hint)
        };
        let [method, place] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(refuse("is not a method, a space and a place"));
        };
        if method != "*" && !method.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-') {
            return Err(refuse("does not start with one method, or *"));
        }
        let (host, path) = place.split_once('/').ok_or_else(|| refuse("has no path"))?;
        if host.ends_with(':') || host.contains('@') {
            return Err(refuse("has a scheme or a login"));
        }
        if path.contains(['?', '#']) {
            return Err(refuse("has a query, and only the path is matched"));
        }
        let named = path.strip_suffix('/').unwrap_or(path).split('/').filter(|_| !path.is_empty());
        for segment in named.filter(|segment| !["*", "**"].contains(segment)) {
            if segment.contains('*') {
                return Err(refuse("has a * that does not stand for a whole segment"));
            }
            if decoded(segment).is_none_or(|text| text.split(['/', '\\']).any(moves)) {
                return Err(refuse("has a path that servers read in different ways"));
            }
        }
        Ok(Self { method: method.to_ascii_uppercase(), host: host.parse()?, path: path.into() })
    }
}

impl fmt::Display for RequestRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.method, self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(path_rule: &str, path: &str) -> bool {
        format!("GET a.test{path_rule}").parse::<RequestRule>().unwrap().matches("GET", path)
    }

    #[test]
    fn a_star_is_one_segment_and_two_are_any_number() {
        for (rule, allowed, denied) in [
            ("/", &["/"][..], &["/a", "//", ""][..]),
            ("/a/b", &["/a/b", "/%61/b"], &["/a/b/", "/a/B", "/a/bc", "/a", "/a/b;x"]),
            ("/a/*", &["/a/b", "/a/b;x", "/a/%C3%BC"], &["/a", "/a/", "/a/b/c"]),
            ("/a/**", &["/a", "/a/", "/a/b/c/"], &["/ab", "/b/a"]),
            ("/**/z/*", &["/z/1", "/z/z/z/1"], &["/z", "/a/z/1/2"]),
            ("/p/me%2Fapp/**", &["/p/me%2fapp/issues"], &["/p/me/app", "/p/me%252Fapp"]),
        ] {
            allowed.iter().for_each(|path| assert!(allows(rule, path), "{rule} {path}"));
            denied.iter().for_each(|path| assert!(!allows(rule, path), "{rule} {path}"));
        }
    }

    #[test]
    fn no_wildcard_matches_what_servers_read_in_different_ways() {
        #[rustfmt::skip]
        let segments = [
            "..", ".", "", "%2e%2E", ".%2e", "..;x", ";x", "..%20", "...", "b%2f..", "b%5c..", "b\\..",
            "%252e%252e", "%c0%ae%c0%ae", "%u002e", "%2", "b%00", "b%0d%0a",
        ];
        for path in segments.map(|segment| format!("/a/{segment}/c")) {
            assert!(!allows("/a/**", &path) && !allows("/a/*/c", &path), "{path}");
            assert!(allows("/**", &path), "{path}");
        }
    }

    #[test]
    fn a_mistaken_rule_is_refused_and_not_repeated() {
        #[rustfmt::skip]
        let rules = [
            "a.test/x", "GET a.test", "GET,PUT a.test/", "GET https://a.test/", "GET me:hunter2@a.test/",
            "GET a.test/x?y=hunter2", "GET a.test/*.git", "GET a.test/x/../y", "GET a.test//x", "GET a.test/%",
        ];
        for rule in rules {
            let error = rule.parse::<RequestRule>().unwrap_err().to_string();
            assert!(error.starts_with("the request rule") && !error.contains("hunter2"), "{error}");
        }
        assert_eq!(
            "get  A.test:8443/x/".parse::<RequestRule>().unwrap().to_string(),
            "GET a.test:8443/x/"
        );
    }
}
