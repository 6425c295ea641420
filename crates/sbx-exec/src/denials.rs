//! Inferring file denials from a failed command's error messages. The kernel keeps no record of
//! them: a path that was never mounted is simply not there.

use std::collections::HashSet;
use std::path::PathBuf;

use sbx_argv::quote;
use sbx_policy::{Access, Engine, Entry, HostFs, Mount, MountKind, Origin, Plan};

use crate::Denial;
use crate::real_fs::RealFs;

const MAX_DENIALS: usize = 20;
const MAX_LOOKUPS: usize = 2000;
/// Only the end of the stream is searched, since that is where a failure is explained.
pub(crate) const SEARCHED_BYTES: usize = 64 << 10;

/// How tools say that a file is missing or refused, in lower case.
#[rustfmt::skip]
const COMPLAINTS: &[&str] = &[
    "no such", "not found", "notfound", "enoent", "exist", "denied", "eacces", "not permitted",
    "read-only", "erofs", "resource busy", "cannot", "can't", "could not", "couldn't", "unable",
    "failed to", "missing", "not a ", "not accessible", "not readable",
];

/// The end of a command's standard error, without a terminal's colours.
pub(crate) fn text(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(&stderr[stderr.len().saturating_sub(SEARCHED_BYTES)..]);
    let mut parts = text.split("\x1b[");
    let plain = |part: &'_ str| {
        part.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |it| it.1).to_owned()
    };
    parts.next().unwrap_or_default().to_owned() + &parts.map(plain).collect::<String>()
}

pub(crate) fn infer(plan: &Plan, text: &str) -> Vec<Denial> {
    let complains = |line: &&str| {
        let lower = line.to_ascii_lowercase();
        COMPLAINTS.iter().any(|phrase| lower.contains(phrase))
    };
    let mentions = text
        .lines()
        .filter(complains)
        .flat_map(|line| mentions(line).map(move |mention| (line, mention)));
    let mut seen = HashSet::new();
    let denials =
        mentions.take(MAX_LOOKUPS).filter_map(|(line, mention)| judge(plan, line, mention));
    denials.filter(|denial| seen.insert(denial.target.clone())).take(MAX_DENIALS).collect()
}

/// The parts of a line that may be a path: what is in quotes, between colons, or between spaces.
fn mentions(line: &str) -> impl Iterator<Item = &str> {
    let quoted = line.split(['\'', '"', '`', '‘', '’']).skip(1).step_by(2);
    let words = line.split_whitespace().filter(|word| word.contains('/'));
    let words = words.map(|word| {
        word.trim_start_matches(['(', '[', '<'])
            .trim_end_matches([':', ',', ';', '.', ')', ']', '>'])
    });
    quoted.chain(line.split(": ")).chain(words).filter(|mention| (2..4096).contains(&mention.len()))
}

/// The real path on the host for one that the command used, and whether it exists.
pub(crate) fn on_host(plan: &Plan, mention: &str) -> Option<(PathBuf, bool)> {
    let guest = match mention.strip_prefix("~/") {
        Some(rest) => plan.user().home.join(rest),
        None => plan.start_dir().join(mention),
    };
    let shown = plan.mount_at(&guest).and_then(|mount| {
        let (source, _) = mount.kind.host_access()?;
        Some(
            source
                .components()
                .chain(guest.strip_prefix(&mount.guest).ok()?.components())
                .collect(),
        )
    });
    // These are the sandbox's own, so the host's were not what the command missed.
    // Without mounts a generated file is elsewhere, and its path still leads to the host's.
    let is_elsewhere = |mount: &Mount| {
        !plan.engine().capabilities().own_mounts && matches!(mount.kind, MountKind::File { .. })
    };
    let is_own = guest.starts_with("/proc")
        || plan
            .mounts()
            .iter()
            .any(|mount| mount.guest.starts_with(&guest) && !is_elsewhere(mount));
    let is_builtin_device = guest.starts_with("/dev")
        && !matches!(RealFs.entry(&guest), Ok(Entry::Device))
        || Plan::DEVICES.iter().chain(&["/dev/ptmx", "/dev/pts"]).any(|own| guest.starts_with(own));
    let path: PathBuf =
        shown.or((!is_own && !is_builtin_device && plan.root().is_none()).then_some(guest))?;
    match path.canonicalize() {
        Ok(real) => Some((real, true)),
        Err(_) => Some((path.parent()?.canonicalize().ok()?.join(path.file_name()?), false)),
    }
}

fn judge(plan: &Plan, line: &str, mention: &str) -> Option<Denial> {
    let lower = line.to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let is_write = says(&["read-only file system", "erofs", "resource busy"]);
    let is_refusal = says(&["permission denied", "eacces", "not permitted"]);

    let (path, exists) = on_host(plan, mention)?;
    // A bare word is only a path if something by that name is there.
    if !exists && !mention.contains('/') && !line.contains(&format!("'{mention}'")) {
        return None;
    }
    let rule = plan.rule_for(&path);
    let granted = if exists { &path } else { path.parent()? };
    let (kind, hint) = match &rule {
        None if exists => match RealFs.entry(&path) {
            Ok(Entry::Socket) => ("connect", format!("--socket {}", quote(&path))),
            Ok(Entry::Device) => ("read", format!("--device {}", quote(&path))),
            _ if is_write => ("write", format!("--write {}", quote(&path))),
            _ => ("read", format!("--read {}", quote(&path))),
        },
        // Only its making can have been refused. With mounts, such a write is thrown away instead.
        None if is_refusal && matches!(plan.engine(), Engine::Landlock | Engine::Seatbelt) => {
            let is_temp = ["/tmp", "/private/tmp"].iter().any(|temp| granted == *temp);
            let other = if is_temp { "use $TMPDIR, or add " } else { "" };
            ("write", format!("{other}--write {}", quote(granted)))
        }
        Some(rule) if rule.access == Access::None && exists && rule.origin.is_explicit() => {
            match &rule.origin {
                Origin::File(place) => ("read", format!("remove the rule at {place}")),
                _ => ("read", format!("remove --hide {}", quote(&rule.path))),
            }
        }
        Some(rule)
            if rule.access == Access::Read
                && (is_write || is_refusal && !plan.engine().capabilities().own_mounts) =>
        {
            let is_guard = plan.mounts().iter().any(|mount| {
                mount.guard && mount.kind.host_access() == Some((&rule.path, Access::Read))
            });
            let hint = match rule.origin.is_explicit() {
                true if matches!(rule.origin, Origin::File(_))
                    && (is_guard || rule.path == plan.project()) =>
                {
                    format!("remove the rule at {}", rule.origin)
                }
                true if plan.policy().is_read_only() && rule.path == plan.project() => {
                    "remove --read-only".to_owned()
                }
                true if is_guard => {
                    format!("remove the rule that makes {} read-only", quote(&rule.path))
                }
                false if is_guard => format!("--write {}", quote(&rule.path)),
                _ => format!("--write {}", quote(granted)),
            };
            ("write", hint)
        }
        _ => return None,
    };
    Some(Denial {
        kind: kind.into(),
        target: path.to_string_lossy().into_owned(),
        hint,
        inferred: true,
    })
}
