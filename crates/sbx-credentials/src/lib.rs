#![doc = include_str!("../README.md")]
#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

use std::path::Path;

/// What the name of a credential holds, once it is in lower case and has lost its punctuation.
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "token", "password", "passwd", "passphrase", "secret", "credential", "authident", "oauth",
    "authorization", "cookie", "extraheader",
];
/// What it ends in. These are too short to be looked for anywhere.
const ENDINGS: &[&str] = &["key", "pass", "pw", "pwd", "pat", "auth", "login"];
/// How the tokens of well-known services begin.
const TOKEN_PREFIXES: &[&str] =
    &["ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "xoxb-", "xoxp-", "sk-", "AKIA", "pypi-"];

/// Names of files and folders that hold credentials, or usually do.
#[rustfmt::skip]
const PLACES: &[&str] = &[
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc",
    ".pgpass", ".m2", ".gradle", ".cargo", ".config", ".mozilla", ".claude", ".claude.json",
    ".codex", ".gemini", "keyrings", "Keychains", "shadow",
];
const PLACE_ENDINGS: &[&str] = &[".env", ".pem", ".key", ".p12", ".kdbx", "_history", "rc"];

fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// Whether all that is under the name `name` is secret.
pub fn is_secret_name(name: &str) -> bool {
    let name = letters(name);
    WORDS.iter().any(|word| name.contains(word))
}

/// Whether the setting `name`, with this value, is or holds a credential.
pub fn is_secret(name: &str, value: &str) -> bool {
    is_secret_pair(name, value) || holds_secret(value)
}

fn is_secret_pair(name: &str, value: &str) -> bool {
    let name = letters(name);
    !["", "true", "false", "on", "off", "yes", "no"].contains(&value)
        && value.parse::<u8>().is_err()
        && (is_secret_name(&name) || ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

/// Whether a command line or URL has a credential in it, other than a login.
fn holds_secret(text: &str) -> bool {
    let is_token = |word: &str| {
        word.len() >= 20 && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
    };
    let unquoted = text.replace(['"', '\''], "");
    let words: Vec<_> = unquoted.split([' ', '\t', '?', '&', ';', ',', '{']).collect();
    let is_assigned = |word: &&str| {
        word.split_once(['=', ':'])
            .is_some_and(|(name, value)| !value.starts_with('$') && is_secret_pair(name, value))
    };
    let is_announced = |pair: &[&str]| {
        (pair[0].starts_with("--") || pair[0].ends_with(':')) && is_secret_name(pair[0])
            || ["-u", "--user"].contains(&pair[0]) && pair[1].contains(':')
            || pair == ["sshpass", "-p"]
    };
    text.contains("PRIVATE KEY")
        || text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).any(is_token)
        || words.iter().any(is_assigned)
        || words.windows(2).any(is_announced)
}

/// `text` without the user and password of each URL in it.
pub fn without_logins(text: &str) -> String {
    let mut kept = String::new();
    for piece in text.split_inclusive("://") {
        let mut authority = piece.split(['/', ' ']).next().unwrap_or_default();
        // What follows a colon is no port, so it is a password with a slash in it.
        let port =
            authority.rsplit_once(':').map(|(_, port)| port.trim_end_matches(['"', '\'', '\n']));
        if port.is_some_and(|it| it.parse::<u16>().is_err() && !it.contains([']', '@']))
            && !authority.contains('@')
        {
            authority = piece.split([' ', '\n']).next().unwrap_or_default();
        }
        let login = authority.rfind('@').map_or("", |at| &authority[..=at]);
        // `git@` in an ssh URL is a login name, but over http a lone name is often a token.
        let is_secret = kept.ends_with("http://")
            || kept.ends_with("https://")
            || !kept.is_empty() && login.contains(':');
        kept += if is_secret { &piece[login.len()..] } else { piece };
    }
    kept
}

/// The address of a proxy, which may lack its scheme, without its user and password.
pub fn proxy_without_login(address: &str) -> String {
    match address.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", proxy_without_login(rest)),
        None => address.rsplit('@').next().unwrap_or_default().to_owned(),
    }
}

/// Whether `path` is, is in or is around a place that usually holds credentials.
pub fn is_secret_place(path: &Path, home: &Path) -> bool {
    let is_telling = |name: &str| {
        PLACES.contains(&name)
            || is_secret_name(name)
            || name.starts_with("id_")
            || name.starts_with(".env")
            || name.contains('.') && PLACE_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    home.join(".local/share/keyrings").starts_with(path)
        || path
            .strip_prefix(home)
            .unwrap_or(path)
            .iter()
            .any(|it| is_telling(&it.to_string_lossy()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_told_by_its_name_or_by_its_form() {
        for (name, value) in [
            ("_auth", "x"),
            ("npmAuthIdent", "a:b"),
            ("smtpPass", "x"),
            ("api-key", "x"),
            ("alias", "!curl -H 'Authorization: x' a.test"),
            ("alias", "!GH_TOKEN=x gh pr list"),
            ("alias", "!tool --password x"),
            ("alias", "!tool ghp_0123456789012345678901"),
            ("clean", "openssl enc -pass pass:x"),
            ("alias", "!curl -u me:x a.test"),
            ("githubPat", "x"),
            ("url", "jdbc:a://b;password=x"),
            ("scope", "{\"npmAuthToken\":\"x\"}"),
            ("index", "https://a.test/simple?access_token=x"),
        ] {
            assert!(is_secret(name, value), "{name} = {value}");
        }
        for (name, value) in [
            ("singleKey", "true"),
            ("GOAUTH", "off"),
            ("alias", "!sort --key=2"),
            ("registry", "https://a.test/npm/"),
            ("lg", "log --graph --format=%h:%an --author=me"),
            ("alias", "!GH_TOKEN=$TOKEN gh pr list"),
        ] {
            assert!(!is_secret(name, value), "{name} = {value}");
        }
    }

    #[test]
    fn places_around_and_within_secrets_count() {
        let is_secret = |path: &&str| is_secret_place(path.as_ref(), "/home/a".as_ref());
        assert!(
            ["/home", "/home/a/.ssh/x", "/home/a/.bashrc", "/srv/b/.env"].iter().all(is_secret)
        );
        assert!(!["/home/a/src", "/home/a/data.txt", "/srv/data"].iter().any(is_secret));
    }
}
