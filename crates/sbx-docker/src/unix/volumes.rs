//! Named volumes that keep folders between runs.
//!
//! A volume's labels cannot change, so an empty marker named `VOLUME.ready-TIME` says that it has
//! been filled and given to the user, and when.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::{Mode, mkdirat};
use sbx_launch::setup::Hook;
use sbx_policy::{CacheVolumes, Error, ErrorKind, MountKind, Plan};

use super::client::{Client, output};
use super::digest::digest;

const READY: &str = ".ready-";

/// Copies the fallback, if one is mounted, and hands the volume over.
const FILL: &str = r#"{ [ ! -d /sbx-from ] || cp -a /sbx-from/. /sbx-to; } && chown "$0" /sbx-to"#;

pub(super) struct Volumes {
    settings: CacheVolumes,
    /// Marks the volumes of this user, project and sandbox. No other is read or evicted.
    label: String,
    pub(super) all: Vec<Volume>,
}

pub(super) struct Volume {
    pub(super) name: String,
    pub(super) guest: PathBuf,
    fallback: Option<String>,
    /// The mount point, if it lies in a shared folder: that folder and the path below it.
    on_host: Option<(PathBuf, PathBuf)>,
}

/// A volume that is ready.
struct Stored<'a> {
    name: &'a str,
    marker: &'a str,
    made: Duration,
}

/// A volume's name up to the hash of its path.
fn scope_of(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(scope, _)| scope)
}

impl Volumes {
    pub(super) fn of(plan: &Plan, branch: Option<&str>) -> Result<Option<Self>, Error> {
        let Some(settings) = plan.policy().cache_volumes() else { return Ok(None) };
        let (sandbox, uid) = (plan.policy().name(), plan.user().uid.to_string());
        let family = digest(&[plan.project().as_os_str(), sandbox.as_ref(), uid.as_ref()]);
        let name = |scope: &str, guest: &Path| {
            let is_kept = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
            let shown = format!("{scope}-{sandbox}").replace(|letter| !is_kept(letter), "-");
            let hash = digest(&[family.as_ref(), scope.as_ref(), guest.as_os_str()]);
            format!("sbx-cache-{}-{}", &shown[..shown.len().min(120)], &hash[..16])
        };
        let scope = settings.scope.as_deref().or(branch).unwrap_or("default");
        let mut all: Vec<Volume> = Vec::new();
        for path in &settings.paths {
            let guest = place(plan, path)?;
            let on_host = plan.mount_at(&guest).and_then(|around| match &around.kind {
                MountKind::Bind { source, .. } => {
                    Some((source.clone(), guest.strip_prefix(&around.guest).ok()?.to_owned()))
                }
                _ => None,
            });
            let fallback = settings.fallback_scope.as_deref().map(|scope| name(scope, &guest));
            if all.iter().all(|known| known.guest != guest) {
                all.push(Volume { name: name(scope, &guest), guest, fallback, on_host });
            }
        }
        Ok(Some(Self { settings: settings.clone(), label: format!("sbx.cache.v1={family}"), all }))
    }

    /// Removes the mount points that [`provide`](Self::provide) is going to make on the host.
    pub(super) fn cleanup(&self, client: &Client) -> Vec<Hook> {
        let of_volume = |volume: &Volume| {
            let (base, rest) = volume.on_host.as_ref()?;
            let point = base.join(rest);
            let missing = point.ancestors().take_while(|folder| folder.symlink_metadata().is_err());
            let args: Vec<&OsStr> =
                [volume.name.as_ref()].into_iter().chain(missing.map(Path::as_os_str)).collect();
            (args.len() > 1)
                .then(|| client.script(include_str!("scripts/remove_mount_points.sh"), &args))
        };
        self.all.iter().filter_map(of_volume).collect()
    }

    /// Makes the volumes that are missing or too old, and evicts others. `container` holds the
    /// options and image with which to start a helper.
    pub(super) fn provide(
        &self,
        client: &Client,
        owner: &str,
        container: &[&str],
    ) -> Result<(), Error> {
        let hint = "check that the engine has room, and that the image has sh, cp and chown";
        let call = |args: &[&str]| {
            output(&mut client.command(args))
                .map_err(|said| client.failure("prepare a cache volume", &said, hint))
        };
        let listing =
            call(&["volume", "ls", "--quiet", "--filter", &format!("label={}", self.label)])?;
        let mut stored: Vec<_> = listing.lines().filter_map(parse).collect();
        stored.sort_by_key(|volume| Reverse(volume.made));
        // The engine refuses to remove a volume that is in use, which then stays.
        let evict = |volume: &Stored<'_>| {
            let is_gone = !listing.lines().any(|name| name == volume.name);
            (is_gone || call(&["volume", "rm", volume.name]).is_ok())
                && call(&["volume", "rm", "--force", volume.marker]).is_ok()
        };
        stored.retain(|volume| {
            let is_sound = now().saturating_sub(volume.made) < self.settings.ttl
                && listing.lines().any(|name| name == volume.name);
            is_sound || !evict(volume)
        });
        let has = |name: &str| stored.iter().any(|volume| volume.name == name);

        for volume in &self.all {
            volume.make_mount_point()?;
            if has(&volume.name) {
                continue;
            }
            call(&["volume", "create", "--label", &self.label, &volume.name]).or_else(|error| {
                // Podman refuses a name that exists.
                call(&["volume", "inspect", &volume.name]).map_err(|_| error)
            })?;
            let to = format!("--volume={}:/sbx-to", volume.name);
            let from = volume.fallback.iter().find(|name| has(name));
            let from = from.map(|name| format!("--volume={name}:/sbx-from:ro"));
            let mut args =
                vec!["run", "--rm", "--network=none", "--user=0:0", "--entrypoint=/bin/sh"];
            args.extend([
                "--cap-drop=ALL",
                "--cap-add=CHOWN",
                "--cap-add=DAC_OVERRIDE",
                "--cap-add=FOWNER",
            ]);
            args.extend(["--security-opt=no-new-privileges", "--security-opt=label=disable", &to]);
            args.extend(from.as_deref().into_iter().chain(container.iter().copied()));
            args.extend(["-c", FILL, owner]);
            call(&args)?;
            let marker = format!("{}{READY}{}", volume.name, now().as_millis());
            call(&["volume", "create", "--label", &self.label, &marker])?;
        }

        let mut kept: Vec<&str> =
            self.all.iter().take(1).map(|volume| scope_of(&volume.name)).collect();
        for volume in &stored {
            let scope = scope_of(volume.name);
            if kept.contains(&scope) {
                continue;
            }
            if kept.len() < self.settings.max_scopes {
                kept.push(scope);
            } else {
                evict(volume);
            }
        }
        Ok(())
    }
}

/// The time since 1970.
pub(super) fn now() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn parse(marker: &str) -> Option<Stored<'_>> {
    let (name, millis) = marker.rsplit_once(READY)?;
    Some(Stored { name, marker, made: Duration::from_millis(millis.parse().ok()?) })
}

/// Where the cache `path` is inside.
fn place(plan: &Plan, path: &Path) -> Result<PathBuf, Error> {
    let guest = match path.strip_prefix("~") {
        Ok(rest) => plan.user().home.join(rest),
        Err(_) => plan.workdir().join(path),
    };
    let guest: PathBuf = guest.components().collect();
    let climbs = guest.components().any(|part| part == Component::ParentDir);
    let is_taken = plan.mounts().iter().any(|mount| mount.guest.starts_with(&guest));
    if climbs || is_taken || plan.mount_at(&guest).is_some_and(|around| around.guard) {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("a cache volume cannot be put at {guest:?}"),
            "name a folder of its own, without `..` and apart from shared, hidden and protected paths",
        ));
    }
    Ok(guest)
}

impl Volume {
    /// The engine would make it as root.
    fn make_mount_point(&self) -> Result<(), Error> {
        let Some((base, rest)) = &self.on_host else { return Ok(()) };
        make_folders(base, rest).map_err(|cause| {
            Error::new(
                ErrorKind::MissingPath,
                format!("a cache volume needs a folder at {:?}: {cause}", base.join(rest)),
                "move the file or link that is in the way, or cache another path",
            )
        })
    }
}

/// Makes `rest` below `base` without following a link.
fn make_folders(base: &Path, rest: &Path) -> io::Result<()> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let mut folder = open(base, flags, Mode::empty())?;
    for name in rest {
        match mkdirat(&folder, name, Mode::from_bits_truncate(0o777)) {
            Ok(()) | Err(Errno::EEXIST) => folder = openat(&folder, name, flags, Mode::empty())?,
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
