//! What one engine will do for one policy on one host.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::image::{CAPABILITIES_AMONG_USERS, CAPABILITIES_OF_ONE_USER};
use crate::resolve::Layout;
use crate::{
    Access, Enforcement, Engine, Error, Features, Held, Host, Layer, Mount, MountKind, Origin,
    Policy, User, rating,
};

/// What one engine will do for one policy on one host. Running, explaining and the snapshots all
/// read this, so what is audited is what runs.
#[derive(Debug, Clone)]
pub struct Plan {
    policy: Policy,
    engine: Engine,
    features: Features,
    layout: Layout,
    enforcement: Enforcement,
}

/// The access to one host path and everything below it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PathRule {
    /// A real path on the host.
    pub path: PathBuf,
    /// What the command can do with it.
    pub access: Access,
    /// The rule that says so.
    pub origin: Origin,
}

impl Policy {
    /// Works out what `engine` would do on `host`, and how well it would keep each guarantee.
    ///
    /// This fails for a missing path or a forbidden grant. Whether the enforcement is good enough
    /// is for [`Plan::accept`] to say.
    pub fn plan(
        &self,
        host: &Host<'_>,
        engine: Engine,
        features: &Features,
    ) -> Result<Plan, Error> {
        let layout = crate::resolve::layout(self, host, engine, features)?;
        Ok(Plan::new(self.clone(), engine, features, layout))
    }
}

impl Plan {
    /// The private folder that takes generated files in an image, whose home is the image's own.
    pub const IMAGE_FILES: &str = "/run/sbx";

    /// The host's device nodes that every sandbox gets, besides terminals of its own.
    pub const DEVICES: &[&str] =
        &["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

    fn new(policy: Policy, engine: Engine, features: &Features, layout: Layout) -> Self {
        let enforcement = rating::rate(&policy, engine, features, &layout);
        Self { policy, engine, features: features.clone(), layout, enforcement }
    }

    /// The policy that was planned.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The engine that it was planned for.
    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The features that it counts on.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// How well each guarantee is kept.
    pub fn enforcement(&self) -> &Enforcement {
        &self.enforcement
    }

    /// The same for one command, which may have a timeout of its own and may run in an instance.
    pub fn command_enforcement(&self, has_timeout: bool, in_instance: bool) -> Enforcement {
        rating::rate_command(&self.enforcement, self.engine, has_timeout, in_instance)
    }

    /// Decides whether the enforcement is good enough, and returns what the user must be told.
    ///
    /// A restriction that the user wrote is refused if it is not kept at all, and under a strict
    /// policy every gap is refused, unless the guarantee is waived.
    pub fn accept(&self) -> Result<Vec<String>, Error> {
        let mut notices = self.layout.notices.clone();
        notices.extend(rating::accept(&self.policy, self.engine, &self.layout, &self.enforcement)?);
        Ok(notices)
    }

    /// The user as the command sees it: in an image root or the image's own, else the caller.
    pub fn user(&self) -> &User {
        &self.layout.user
    }

    /// The capabilities that uid 0 has inside, by the kernel's names. Only an image gives it any.
    pub fn capabilities(&self) -> &'static [&'static str] {
        if self.policy.map_users {
            CAPABILITIES_AMONG_USERS
        } else if self.root().is_some() && self.user().uid == 0 && self.features.capabilities {
            CAPABILITIES_OF_ONE_USER
        } else {
            &[]
        }
    }

    /// The real path of the caller's home, which a private one takes the place of.
    pub fn home(&self) -> &Path {
        &self.layout.home
    }

    /// The project's real path on the host.
    pub fn project(&self) -> &Path {
        &self.layout.project
    }

    /// Where the project appears inside.
    pub fn workdir(&self) -> &Path {
        &self.layout.workdir
    }

    /// Where the command starts, as seen inside.
    pub fn start_dir(&self) -> &Path {
        &self.layout.start_dir
    }

    /// The host folder that is the root, if the root is not an empty read-only one.
    pub fn root(&self) -> Option<&Path> {
        self.layout.root.as_deref()
    }

    /// The overlays that must be in place before the mounts are made.
    pub fn layers(&self) -> &[Layer] {
        &self.layout.layers
    }

    /// The operations that build the file system, in order.
    pub fn mounts(&self) -> &[Mount] {
        &self.layout.mounts
    }

    /// Host paths that should be guarded but do not exist. Guarding one would take a placeholder,
    /// so each is to be checked after the run instead.
    pub fn watched(&self) -> &[PathBuf] {
        &self.layout.watched
    }

    /// The protected paths whose changes are held, parents first. Their copies must be in place
    /// before the mounts are made.
    pub fn held(&self) -> &[Held] {
        &self.layout.held
    }

    /// The caches whose writes last.
    pub fn kept_caches(&self) -> &[crate::KeptCache] {
        &self.layout.kept_caches
    }

    /// The plan as rules on host paths, for engines without mounts. A later rule is more specific
    /// and overrides an earlier one; a path under no rule cannot be accessed.
    pub fn path_rules(&self) -> Vec<PathRule> {
        let mut rules = BTreeMap::<&Path, (Access, &Origin)>::new();
        for mount in self.mounts() {
            let Some((path, access)) = mount.kind.host_access() else { continue };
            let known = rules.entry(path).or_insert((access, &mount.origin));
            if access > known.0 {
                *known = (access, &mount.origin);
            }
        }
        let rule = |(path, (access, origin)): (&Path, (Access, &Origin))| PathRule {
            path: path.to_owned(),
            access,
            origin: origin.clone(),
        };
        rules.into_iter().map(rule).collect()
    }

    /// The rule that decides access to the real host path `path`, wherever it appears inside.
    /// `None` means that nothing lets it in.
    pub fn rule_for(&self, path: &Path) -> Option<PathRule> {
        let deciding = self.mounts().iter().filter_map(|mount| {
            let (source, access) = mount.kind.host_access()?;
            let guest = mount.guest.join(path.strip_prefix(source).ok()?);
            let on_top = self.mount_at(&guest)?;
            std::ptr::eq(on_top, mount).then(|| PathRule {
                path: source.to_owned(),
                access,
                origin: mount.origin.clone(),
            })
        });
        deciding.max_by_key(|rule| rule.access)
    }

    /// The mount that decides what is at the path `guest` inside.
    pub fn mount_at(&self, guest: &Path) -> Option<&Mount> {
        // Comparing bytes is so much quicker than comparing paths that it pays for all usual plans.
        const MOST_SCANNED: usize = 256;
        let (mounts, guest) = (self.mounts(), guest.components().collect::<PathBuf>());
        guest.ancestors().find_map(|place| {
            let index = match mounts.len() <= MOST_SCANNED {
                true => {
                    mounts.iter().position(|mount| mount.guest.as_os_str() == place.as_os_str())?
                }
                false => mounts.binary_search_by(|mount| mount.guest.as_path().cmp(place)).ok()?,
            };
            Some(&mounts[index]).filter(|mount| !matches!(mount.kind, MountKind::Pin { .. }))
        })
    }
}
