//! From a policy and a view of the host to a file system layout.
//!
//! Rules are about real host paths. Grants are laid out first, then the defaults that they leave
//! room for, then a guard wherever a restricted path would otherwise show.

mod caches;
mod defaults;
mod finish;
mod forbidden;
mod globs;
mod grants;
mod holding;
mod lookup;
mod restrictions;
mod system;
mod tree;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
pub(crate) use globs::check_glob;
use holding::Wanted;
pub(crate) use lookup::rebase;
use lookup::{Found, Link, Lookup, normalize};
use restrictions::Restricted;
use tree::Tree;

use crate::{
    Engine, Error, ErrorKind, Features, Held, Host, KeptCache, Layer, Mount, Origin, Policy, User,
    Workdir,
};

const DEFAULT_WORKDIR: &str = "/workspace";

/// The result of resolving a policy.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) user: User,
    /// The real path of the caller's home.
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    pub(crate) workdir: PathBuf,
    pub(crate) start_dir: PathBuf,
    pub(crate) root: Option<PathBuf>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) mounts: Vec<Mount>,
    pub(crate) watched: Vec<PathBuf>,
    /// The watched paths that the user asked to hide or protect.
    pub(crate) unguarded: Vec<PathBuf>,
    pub(crate) held: Vec<Held>,
    pub(crate) kept_caches: Vec<KeptCache>,
    /// The held paths that exist and can only be checked after the run.
    pub(crate) exposed: Vec<PathBuf>,
    pub(crate) notices: Vec<String>,
}

struct Resolver<'a> {
    policy: &'a Policy,
    host: &'a Host<'a>,
    engine: Engine,
    features: &'a Features,
    lookup: Lookup<'a>,
    tree: Tree,
    /// The real paths of sbx's state.
    state_dirs: Vec<PathBuf>,
    /// The real paths of container engines' sockets.
    engine_sockets: Vec<PathBuf>,
    /// Host folders that a run under this policy can write, and whose links are thus untrusted.
    writable: HashSet<OsString>,
    restricted: HashMap<OsString, Restricted>,
    wanted: Vec<(PathBuf, Wanted)>,
    cache_stores: Vec<caches::Store>,
    /// The places inside at which each granted host path appears.
    places: HashMap<OsString, Vec<PathBuf>>,
    /// Links to recreate inside, so that paths work there as they were written.
    links: Vec<(Link, Origin)>,
    out: Layout,
}

pub(crate) fn layout(
    policy: &Policy,
    host: &Host<'_>,
    engine: Engine,
    features: &Features,
) -> Result<Layout, Error> {
    let mut resolver = Resolver::new(policy, host, engine, features)?;
    resolver.refuse_unsupported()?;
    resolver.place_project()?;
    let grants = resolver.find_grants()?;
    resolver.find_restrictions()?;
    resolver.find_cache_stores();
    resolver.place_grants(grants)?;
    resolver.place_system()?;
    resolver.place_provisions();
    resolver.keep_links_to_cwd();
    resolver.place_links();
    resolver.place_guards()?;
    resolver.place_held();
    resolver.finish()
}

impl<'a> Resolver<'a> {
    fn new(
        policy: &'a Policy,
        host: &'a Host<'a>,
        engine: Engine,
        features: &'a Features,
    ) -> Result<Self, Error> {
        let mut lookup = Lookup::new(host.fs);
        let mut real = |path: &PathBuf| {
            let path = host.cwd.join(path);
            lookup.find(&path).map_or_else(|_| normalize(&path), |found| found.real)
        };
        let home = real(&host.user.home);
        let project = real(&policy.project);
        let state_dirs = host.state_dirs.iter().map(&mut real).collect();
        let engine_sockets = forbidden::engine_sockets(host).iter().map(&mut real).collect();

        let has_image = policy.root.is_some() || engine.capabilities().oci || policy.is_workspace();
        let workdir = match &policy.workdir {
            _ if !engine.capabilities().own_mounts => project.clone(),
            Some(Workdir::At(guest)) => normalize(guest),
            None if has_image => DEFAULT_WORKDIR.into(),
            _ => project.clone(),
        };
        let out = Layout {
            user: host.user.clone(),
            home,
            start_dir: rebase(&host.cwd, &project, &workdir).unwrap_or_else(|| workdir.clone()),
            project,
            workdir,
            root: None,
            layers: Vec::new(),
            mounts: Vec::new(),
            watched: Vec::new(),
            unguarded: Vec::new(),
            held: Vec::new(),
            kept_caches: Vec::new(),
            exposed: Vec::new(),
            notices: Vec::new(),
        };
        Ok(Self {
            policy,
            host,
            engine,
            features,
            lookup,
            tree: Tree::default(),
            state_dirs,
            engine_sockets,
            writable: HashSet::default(),
            restricted: HashMap::default(),
            wanted: Vec::new(),
            cache_stores: Vec::new(),
            places: HashMap::default(),
            links: Vec::new(),
            out,
        })
    }

    /// Follows a path that must exist. `what` says what it is, such as `--read`.
    fn require(&mut self, what: &str, path: &Path) -> Result<Found, Error> {
        let found = self.lookup.find(path).map_err(|cause| unreachable(what, path, &cause))?;
        if found.entry.is_some() { Ok(found) } else { Err(missing(what, path, &found)) }
    }

    fn layer(&self, lower: &Path, store: Option<PathBuf>) -> Layer {
        let frozen = self.policy.frozen_layers.iter().find(|(it, _)| Some(it) == store.as_ref());
        let frozen = frozen.map(|(_, layers)| layers.clone()).unwrap_or_default();
        Layer { lower: lower.to_owned(), store, frozen }
    }

    /// Where the host's `path` appears when it is granted without a place of its own.
    fn guest_of(&self, path: &Path) -> PathBuf {
        rebase(path, &self.out.project, &self.out.workdir).unwrap_or_else(|| path.to_owned())
    }

    /// The innermost folder strictly above `path` that a run under this policy can write.
    fn writable_above<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        path.ancestors().skip(1).find(|folder| self.writable.contains(folder.as_os_str()))
    }

    /// A link on the way to `found` that a sandbox could have planted to reach further.
    fn escaping_link<'f>(&self, found: &'f Found) -> Option<&'f Link> {
        found.links.iter().find(|link| {
            self.writable_above(&link.at).is_some_and(|folder| !found.real.starts_with(folder))
        })
    }

    fn keep_links(&mut self, found: &Found, origin: &Origin) {
        self.links.extend(found.links.iter().map(|link| (link.clone(), origin.clone())));
    }
}

fn unreachable(what: &str, path: &Path, cause: &std::io::Error) -> Error {
    Error::new(
        ErrorKind::MissingPath,
        format!("{what} {path:?} cannot be reached: {cause}"),
        "fix the path or its permissions, or leave it out",
    )
}

fn missing(what: &str, path: &Path, found: &Found) -> Error {
    let message = if found.links.is_empty() {
        format!("{what} {path:?} does not exist")
    } else {
        format!("{what} {path:?} leads to {:?}, which does not exist", found.real)
    };
    Error::new(ErrorKind::MissingPath, message, "check the spelling, or create it first")
}
