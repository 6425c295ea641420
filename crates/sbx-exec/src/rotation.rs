//! How the caller keeps secrets up to date.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use sbx_policy::Error;

type Fetch = Arc<dyn Fn() -> Result<OsString, Error> + Send + Sync>;

/// For each variable, how old its secret may get, and how to fetch it.
pub(crate) type Rotations = BTreeMap<String, (Duration, Fetch)>;
