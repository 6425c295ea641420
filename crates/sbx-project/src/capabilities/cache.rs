//! The last probe of each project and sandbox, and whether it still holds.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use sbx_exec::{Engine, Error, Sandbox};
use sbx_policy::EngineChoice;
use serde::{Deserialize, Serialize};

use super::report::{Capabilities, programs};
use super::target::Target;
use crate::context::Context;
use crate::json_file;

const VERSION: u32 = 1;
const DAY: u64 = 24 * 60 * 60;
/// The network changes without leaving a trace on disk.
const NETWORK_SECONDS: u64 = 10 * 60;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    /// Seconds since 1970.
    probed: u64,
    fingerprint: u64,
    capabilities: Capabilities,
}

/// The capabilities of `sandbox`: those of its last probe if they still hold and no `refresh` is
/// asked for. What a new probe finds changed is a notice.
pub fn cached(
    context: &Context,
    sandbox: &Sandbox,
    target: &Target,
    refresh: bool,
) -> Result<Capabilities, Error> {
    let policy = sandbox.policy();
    let mut key = DefaultHasher::new();
    (policy.project(), policy.name()).hash(&mut key);
    let file = context.dirs.cache.join(format!("capabilities/{:016x}.json", key.finish()));
    let lifetime = match target.is_allowed(policy) {
        // A container's image can change out of sight.
        _ if policy.image().is_some() && !policy.has_root() || policy.names_container() => 0,
        true => NETWORK_SECONDS,
        false => DAY,
    };
    let fingerprint = if lifetime == 0 { 0 } else { fingerprint(sandbox, target)? };
    let holds = |last: &Entry| {
        last.fingerprint == fingerprint
            && now().checked_sub(last.probed).is_some_and(|age| age < lifetime)
    };
    let last = match load(&file) {
        Some(last) if !refresh && holds(&last) => return Ok(last.capabilities),
        last => last,
    };
    let capabilities = Capabilities::probe(|it| sandbox.script(it), policy, Some(target))?;
    let changes = last.map(|last| capabilities.changes_since(&last.capabilities));
    if let Some(changes) = changes.filter(|changes| !changes.is_empty()) {
        context.notice(&format!("changed since the last probe: {}", changes.join("; ")));
    }
    let entry = Entry { version: VERSION, probed: now(), fingerprint, capabilities };
    // A cache that cannot be written only costs another probe.
    let _ = json_file::save(&file, &entry);
    Ok(entry.capabilities)
}

/// A damaged entry, or one of another version, is only a miss.
fn load(file: &Path) -> Option<Entry> {
    let entry: Entry = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    (entry.version == VERSION).then_some(entry)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

/// Covers the policy, the kernel, and every place where a probed program could be.
fn fingerprint(sandbox: &Sandbox, target: &Target) -> Result<u64, Error> {
    let engine = match sandbox.policy().engines().first() {
        Some(EngineChoice::Named(engine)) => *engine,
        _ if cfg!(target_os = "macos") => Engine::Seatbelt,
        _ => Engine::Native,
    };
    let plan = sandbox.plan(engine)?;
    let path = sandbox.variables(&plan).remove(std::ffi::OsStr::new("PATH")).unwrap_or_default();
    let mut hasher = DefaultHasher::new();
    // The policy's Debug form holds no variable's value.
    (format!("{:?}", sandbox.policy()), &path, plan.start_dir(), target.url()).hash(&mut hasher);
    (env!("CARGO_PKG_VERSION"), fs::read("/proc/sys/kernel/osrelease").ok()).hash(&mut hasher);

    let uppers = plan.layers().iter().filter(|layer| Some(&*layer.lower) == plan.root());
    let mut roots: Vec<_> =
        uppers.filter_map(|layer| Some(layer.store.as_ref()?.join("upper"))).collect();
    roots.push(plan.root().unwrap_or(Path::new("/")).to_owned());
    for dir in std::env::split_paths(&path) {
        let places = match dir.strip_prefix(plan.workdir()) {
            Ok(rest) => vec![plan.project().join(rest)],
            Err(_) => {
                roots.iter().map(|root| root.join(dir.strip_prefix("/").unwrap_or(&dir))).collect()
            }
        };
        for place in places.iter().filter(|place| place.is_dir()) {
            for file in programs().map(|name| place.join(name)) {
                (stamp(file.symlink_metadata().ok()), stamp(file.metadata().ok()))
                    .hash(&mut hasher);
            }
        }
    }
    Ok(hasher.finish())
}

fn stamp(found: Option<Metadata>) -> Option<impl Hash> {
    found.map(|found| {
        (
            found.len(),
            found.modified().ok(),
            found.created().ok(),
            format!("{:?}", found.permissions()),
        )
    })
}
