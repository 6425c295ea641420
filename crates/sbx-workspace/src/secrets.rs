//! The encrypted store of secrets.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use sbx_policy::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Context, Result};
use crate::lock::Lock;
use crate::secret_key::{Key, VARIABLE};
use crate::{name, stored};

const SECRETS_FILE: &str = "secrets.toml";
const KEY_FILE: &str = "secret.key";
/// The name under which the key check is sealed; no secret can have it.
const KEY_CHECK: &str = "(key check)";

#[derive(Default, Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// An empty sealed value, which tells a wrong key from a damaged secret.
    key_check: String,
    secrets: BTreeMap<String, String>,
}

/// A decrypted value. It is wiped when dropped, and `Debug` does not show it.
#[derive(Clone)]
pub struct Secret(Zeroizing<Vec<u8>>);

impl Secret {
    /// The bytes that were stored.
    pub fn expose(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Named secrets in one folder, safe to share between threads and processes.
#[derive(Debug, Clone)]
pub struct SecretStore {
    folder: PathBuf,
    given_key: Option<Secret>,
}

impl SecretStore {
    /// The store in `folder`. Its key is `SBX_SECRET_KEY` if that is set, else the key file.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        let store =
            Self { folder: std::path::absolute(&folder).unwrap_or(folder), given_key: None };
        let variable = std::env::var_os(VARIABLE).filter(|key| !key.is_empty());
        store.key(variable.as_ref().map(|key| key.to_string_lossy()).as_deref())
    }

    /// Stands in for `SBX_SECRET_KEY`: 64 hexadecimal digits, or `None` for the key file.
    pub fn key(mut self, key: Option<&str>) -> Self {
        self.given_key = key.map(|key| Secret(Zeroizing::new(key.into())));
        self
    }

    /// Makes the key if there is none yet, and checks it against what is stored.
    pub fn ensure_key(&self) -> Result<()> {
        let _writing = self.lock()?;
        self.key_for(&self.read()?).map(drop)
    }

    /// Stores `value` under `name`, in place of an earlier one.
    pub fn set(&self, name: &str, value: &[u8]) -> Result<()> {
        check_name(name)?;
        let _writing = self.lock()?;
        let mut contents = self.read()?;
        let key = self.key_for(&contents)?;
        contents.key_check = key.seal(KEY_CHECK, b"")?;
        contents.secrets.insert(name.to_owned(), key.seal(name, value)?);
        self.write(contents)
    }

    /// Decrypts one secret. Writes nothing.
    pub fn get(&self, name: &str) -> Result<Secret> {
        check_name(name)?;
        let contents = self.read()?;
        let sealed = contents.secrets.get(name).ok_or_else(|| no_secret(name))?;
        self.key_for(&contents)?.open(name, sealed).map(Secret).ok_or_else(|| {
            let hint = format!("store it again with `sbx secret set {name}`");
            Error::new(ErrorKind::Invalid, format!("the secret {name:?} is damaged"), hint)
        })
    }

    /// The names of all secrets, sorted. Needs no key.
    pub fn list(&self) -> Result<Vec<String>> {
        Ok(self.read()?.secrets.into_keys().collect())
    }

    /// Deletes one secret. Needs no key.
    pub fn remove(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let _writing = self.lock()?;
        let mut contents = self.read()?;
        contents.secrets.remove(name).ok_or_else(|| no_secret(name))?;
        self.write(contents)
    }

    /// The key that `contents` were sealed with. Only an empty store takes a new one.
    fn key_for(&self, contents: &Contents) -> Result<Key> {
        let path = self.folder.join(KEY_FILE);
        let (key, origin) = match &self.given_key {
            Some(text) => {
                let key = Key::from_variable(&String::from_utf8_lossy(text.expose()))?;
                (Some(key), VARIABLE.to_owned())
            }
            None => (Key::read(&path)?, format!("{path:?}")),
        };
        let problem = match key {
            None if contents.secrets.is_empty() => return Key::generate(&path),
            Some(key) if contents.secrets.is_empty() => return Ok(key),
            Some(key) if key.open(KEY_CHECK, &contents.key_check).is_some() => return Ok(key),
            Some(_) => "is not the one that the secrets were stored with",
            None => "is missing",
        };
        Err(Error::new(
            ErrorKind::Invalid,
            format!("the key {origin} {problem}"),
            format!(
                "give their key in {KEY_FILE} or {VARIABLE}, or remove them all and start anew"
            ),
        ))
    }

    fn lock(&self) -> Result<Lock> {
        stored::create_private_folder(&self.folder)?;
        let path = self.folder.join("secrets.lock");
        Lock::exclusive(&path).cannot("lock", &path)
    }

    fn read(&self) -> Result<Contents> {
        let remedy = "restore it from a backup, or delete it and store the secrets again";
        Ok(stored::read(&self.folder.join(SECRETS_FILE), remedy)?.unwrap_or_default())
    }

    fn write(&self, contents: Contents) -> Result<()> {
        let contents = Contents { version: stored::VERSION, ..contents };
        stored::replace(&self.folder.join(SECRETS_FILE), &contents)
    }
}

/// A bad name is not quoted: it may be `NAME=VALUE`, or the value itself.
fn check_name(name: &str) -> Result<()> {
    name::check(name, || "the secret's name".to_owned())
}

fn no_secret(name: &str) -> Error {
    let hint = format!("see `sbx secret list`, or store it with `sbx secret set {name}`");
    Error::new(ErrorKind::Invalid, format!("there is no secret {name:?}"), hint)
}
