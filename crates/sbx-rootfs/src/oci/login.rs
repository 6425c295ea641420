//! Answering a registry that asks who is pulling.

use http_auth::ChallengeRef;
use serde::Deserialize;
use ureq::http::HeaderValue;
use ureq::http::header::AUTHORIZATION;

use super::MAX_DOCUMENT_SIZE;
use crate::error::{Error, ErrorKind};
use crate::http::{Client, Fetched};
use crate::recipe::Login;

/// Docker's name for the user whose password is an identity token.
const TOKEN_USER: &str = "<token>";

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// The value for `Authorization`, unless none of `challenges` can be met.
pub(super) fn answer(
    client: &Client,
    challenges: &[String],
    login: Option<&Login>,
    repository: &str,
) -> Fetched<Option<HeaderValue>> {
    let parsed = challenges.iter().flat_map(|text| http_auth::parse_challenges(text)).flatten();
    let parsed: Vec<ChallengeRef<'_>> = parsed.collect();
    let find = |scheme: &str| parsed.iter().find(|it| it.scheme.eq_ignore_ascii_case(scheme));
    match find("bearer") {
        Some(challenge) => bearer(client.clone(), challenge, login, repository),
        None => Ok(find("basic").and(login).and_then(basic)),
    }
}

fn basic(login: &Login) -> Option<HeaderValue> {
    secret(http_auth::basic::encode_credentials(&login.username, &login.password))
}

fn secret(text: String) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn bearer(
    mut client: Client,
    challenge: &ChallengeRef<'_>,
    login: Option<&Login>,
    repository: &str,
) -> Fetched<Option<HeaderValue>> {
    let parameter = |name: &str| {
        let found = challenge.params.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let Some(realm) = parameter("realm") else { return Ok(None) };
    client.headers.clear();
    client.query.push(("scope", format!("repository:{repository}:pull")));
    client.query.extend(parameter("service").map(|service| ("service", service)));
    match login {
        Some(Login { username, password }) if username == TOKEN_USER => {
            let grant = [
                ("grant_type", "refresh_token"),
                ("client_id", "sbx"),
                ("refresh_token", password),
            ];
            client.form = std::mem::take(&mut client.query);
            client.form.extend(grant.map(|(name, value)| (name, value.to_owned())));
        }
        _ => client.headers.extend(login.and_then(basic).map(|value| (AUTHORIZATION, value))),
    }
    // The parser's message could quote the token.
    let grant = serde_json::from_slice(&client.bytes(&realm, MAX_DOCUMENT_SIZE, &mut drop)?).ok();
    let token =
        grant.and_then(|it: Grant| it.token.filter(|it| !it.is_empty()).or(it.access_token));
    let value = token.and_then(|token| secret(format!("Bearer {token}"))).ok_or_else(|| {
        let message = format!("{realm:?} gave no token");
        Error::new(ErrorKind::Download, message, "check the registry's settings")
    })?;
    Ok(Some(value))
}
