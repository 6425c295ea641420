//! The secrets that stay outside: their stand-ins, their hosts, and their values as time passes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{HOST, HeaderValue};
use memchr::memmem;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use ring::rand::{SecureRandom, SystemRandom};
use sbx_policy::egress::{AllowRule, SecretHost};
use sbx_policy::{Error, ErrorKind};
use sbx_proxy::Permit;

use crate::scrub::{Pattern, Scrubber};
use crate::{lock, stand_in};

/// A shorter value would also be found in text that has nothing to do with it.
const LENGTHS: std::ops::RangeInclusive<usize> = 8..=16 * 1024;
/// How many of a secret's values are still taken out of replies.
const MOST_VALUES: usize = 64;
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// Gives a secret's present value. An error must not hold one.
pub type Fetch = Arc<dyn Fn() -> Result<OsString, Error> + Send + Sync>;

/// How a secret is kept up to date.
#[derive(Clone)]
pub struct Rotation {
    /// A request that needs an older value fetches it again, as does the one after a 401.
    pub max_age: Duration,
    /// It may block.
    pub fetch: Fetch,
}

/// Every secret of one sandbox.
#[derive(Default)]
pub struct Secrets(Vec<Secret>);

struct Secret {
    variable: String,
    hosts: Vec<AllowRule>,
    stand_in: Vec<u8>,
    /// The present one last.
    values: Mutex<Vec<Value>>,
    rotation: Option<Rotation>,
    /// When it was, unless a server has turned it down since. Locked during a fetch.
    fetched: tokio::sync::Mutex<Option<Instant>>,
}

struct Value {
    bytes: Vec<u8>,
    patterns: Vec<Arc<Pattern>>,
}

/// What was put into one request.
#[derive(Default)]
pub(crate) struct Inserted {
    secrets: Vec<usize>,
    /// For the credentials of Basic authentication, as they were sent.
    patterns: Vec<Arc<Pattern>>,
}

fn unfit(variable: &str, why: &str) -> Error {
    let message = format!("the secret {variable} cannot stay outside: {why}");
    Error::new(ErrorKind::Invalid, message, "check its source, or leave --secret-host out")
}

fn check(variable: &str, value: &[u8]) -> Result<(), Error> {
    if !LENGTHS.contains(&value.len()) {
        return Err(unfit(variable, "it must have from 8 bytes to 16 KiB"));
    }
    if value.iter().any(u8::is_ascii_control) {
        return Err(unfit(variable, "it has a line break or another control character"));
    }
    Ok(())
}

impl Secrets {
    /// Adds the `value` of the rule's variable. Its stand-in is random unless a `seed` is given.
    pub fn add(
        &mut self,
        rule: &SecretHost,
        value: &OsStr,
        seed: Option<&[u8]>,
        rotation: Option<Rotation>,
    ) -> Result<(), Error> {
        let (variable, value) = (rule.variable(), value.as_bytes());
        if let Some(known) = self.0.iter_mut().find(|known| known.variable == variable) {
            known.hosts.push(rule.host().clone());
            return Ok(());
        }
        check(variable, value)?;
        let mut random = [0; 32];
        SystemRandom::new()
            .fill(&mut random)
            .map_err(|_| unfit(variable, "there are no random numbers"))?;
        let stand_in =
            stand_in::like(value, &[seed.unwrap_or(&random), variable.as_bytes()].concat())
                .ok_or_else(|| {
                    unfit(variable, "it has too few letters and digits for a stand-in")
                })?;
        // Equal values share a stand-in: a text that holds one can be concealed in one way only.
        let twin = self.0.iter().find(|known| known.value() == value);
        let stand_in = twin.map_or(stand_in, |twin| twin.stand_in.clone());
        let secret = Secret {
            variable: variable.into(),
            hosts: vec![rule.host().clone()],
            stand_in,
            values: Mutex::default(),
            rotation,
            fetched: Some(Instant::now()).into(),
        };
        secret.set(value.into());
        self.0.push(secret);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Puts the stand-ins in place of the secrets in each of `texts`.
    pub fn conceal<'t>(&self, texts: impl Iterator<Item = &'t mut OsString>) {
        let scrubber = self.scrubber(Inserted::default());
        for text in texts {
            *text =
                OsString::from_vec(scrubber.whole(std::mem::take(text).into_vec().into()).into());
        }
    }

    /// For the reply to one request.
    pub(crate) fn scrubber(&self, Inserted { mut patterns, .. }: Inserted) -> Scrubber {
        for secret in &self.0 {
            patterns.extend(lock(&secret.values).iter().flat_map(|it| &it.patterns).cloned());
        }
        Scrubber::new(patterns)
    }

    /// Puts the secrets of the permit's host in place of their stand-ins.
    pub(crate) async fn insert(&self, headers: &mut HeaderMap, permit: &Permit) -> Inserted {
        let mut inserted = Inserted::default();
        for (index, secret) in self.0.iter().enumerate() {
            if !secret.hosts.iter().any(|host| host.covers(permit.target())) {
                continue;
            }
            for (_, header) in headers.iter_mut().filter(|(name, _)| *name != HOST) {
                let login = basic_login(header.as_bytes());
                let text = login.as_deref().unwrap_or(header.as_bytes());
                if memmem::find(text, &secret.stand_in).is_none() {
                    continue;
                }
                if !inserted.secrets.contains(&index) {
                    inserted.secrets.push(index);
                    secret.refresh().await.unwrap_or_else(|failure| permit.fail(&failure));
                }
                let mut real = replace(text, &secret.stand_in, &secret.value());
                if login.is_some() {
                    let encoded = STANDARD.encode(real).into_bytes();
                    inserted
                        .patterns
                        .push(Pattern::new(&encoded, STANDARD.encode(text).into()).into());
                    real = [b"Basic ", &encoded[..]].concat();
                }
                if let Ok(real) = HeaderValue::from_bytes(&real) {
                    *header = real;
                    // Keeps it out of HTTP/2's table, where its compressed size would tell of it.
                    header.set_sensitive(true);
                }
            }
        }
        inserted
    }

    /// A server has turned these down, so they may have been rotated.
    pub(crate) async fn expire(&self, inserted: &Inserted) {
        for &index in &inserted.secrets {
            *self.0[index].fetched.lock().await = None;
        }
    }
}

impl Secret {
    fn value(&self) -> Vec<u8> {
        lock(&self.values).last().map(|value| value.bytes.clone()).unwrap_or_default()
    }

    fn set(&self, bytes: Vec<u8>) {
        let mut values = lock(&self.values);
        if values.last().is_none_or(|value| value.bytes != bytes) {
            values.retain(|value| value.bytes != bytes);
            let patterns = Pattern::all(&bytes, &self.stand_in).into_iter().map(Arc::new).collect();
            values.push(Value { bytes, patterns });
            let excess = values.len().saturating_sub(MOST_VALUES);
            values.drain(..excess);
        }
    }

    /// Fetches the value if that is due. If it cannot, the last one stays.
    async fn refresh(&self) -> Result<(), Error> {
        let Some(Rotation { max_age, fetch }) = self.rotation.clone() else { return Ok(()) };
        let mut fetched = self.fetched.lock().await;
        if fetched.is_some_and(|time| time.elapsed() < max_age) {
            return Ok(());
        }
        let fetching = tokio::task::spawn_blocking(move || {
            // A program that is started gets this mask, which is otherwise full. With these two
            // blocked, it fails to read the terminal where it would be stopped.
            let blocked = SigSet::from_iter([Signal::SIGTTIN, Signal::SIGTTOU]);
            let mask = blocked.thread_swap_mask(SigmaskHow::SIG_SETMASK);
            let value = fetch();
            let _ = mask.and_then(|mask| mask.thread_set_mask());
            value
        });
        let value = tokio::time::timeout(FETCH_TIMEOUT, fetching).await;
        *fetched = Some(Instant::now());
        let Ok(Ok(value)) = value else {
            let message = format!("the source of the secret {} does not answer", self.variable);
            return Err(Error::new(ErrorKind::Setup, message, "check it; the last value is used"));
        };
        let value = value?.into_vec();
        check(&self.variable, &value).map(|()| self.set(value))
    }
}

/// The `USER:PASSWORD` of Basic authentication.
fn basic_login(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = header.split_at_checked(6)?;
    scheme.eq_ignore_ascii_case(b"basic ").then(|| STANDARD.decode(encoded.trim_ascii()).ok())?
}

fn replace(mut text: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let Some(at) = memmem::find(text, old) {
        replaced.extend([&text[..at], new].concat());
        text = &text[at + old.len()..];
    }
    [&replaced, text].concat()
}
