//! What the store of held changes must know of a plan.

use std::collections::HashSet;
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;
use sbx_changes::{Hidden, Item};
use sbx_git::{Guarded, Repositories};
use sbx_policy::{Access, Held, MountKind, Plan};
use sbx_protected::{IN_PROJECT, Rule, SHARED_FOLDERS};

use crate::host::Git;

/// The protected paths of one sandbox.
pub(super) struct Items {
    pub(super) planned: Vec<Item>,
    pub(super) hidden: Vec<Hidden>,
    /// Whether a copy has files that land without review.
    pub(super) has_shared: bool,
    _pins: Vec<File>,
    /// Whether a command can put another folder in the project's place.
    pub(super) is_swappable: bool,
    pub(super) project: PathBuf,
    /// The folder that had that path at the start.
    project_pin: Option<File>,
    repositories: Repositories,
    /// The host folders that commands write to directly.
    roots: Vec<PathBuf>,
    /// The folders in those that commands cannot write after all.
    frozen: Vec<PathBuf>,
}

impl Items {
    /// `None` if no command can change any.
    pub(super) fn of(plan: &Plan, git: Git, is_instance: bool) -> Option<Self> {
        let by_name: std::collections::HashMap<_, _> =
            git.guarded.iter().map(|guarded| (guarded.path.as_os_str(), guarded)).collect();
        let (mut planned, mut pins) = (Vec::new(), Vec::new());
        for held in plan.held() {
            let item = item(held, by_name.get(held.name.as_os_str()).copied(), plan.project());
            let item = item.missing(!held.exists && !is_instance);
            let (folder, inode) = pin(held).unzip();
            planned.push(inode.into_iter().fold(item, Item::covering));
            pins.extend(folder);
        }
        let active = plan.held().iter().zip(&planned).filter(|(_, item)| item.is_active());
        let mut roots: Vec<_> = active.map(|(held, _)| &held.root).collect();
        roots.dedup();
        let roots: Vec<_> = roots.into_iter().cloned().collect();
        let hidden = hidden(plan, &git.repositories, is_instance);
        (!roots.is_empty() || !hidden.is_empty()).then_some(())?;
        let guards = plan
            .mounts()
            .iter()
            .filter(|it| it.guard && !matches!(it.kind, MountKind::HeldFolder { .. }));
        let frozen = guards.filter_map(|mount| Some(mount.kind.host_access()?.0.to_owned()));
        let is_shared = |held: &Held| SHARED_FOLDERS.iter().any(|name| held.name.ends_with(name));
        let is_above = |path: &Path| plan.project().parent().is_some_and(|it| it.starts_with(path));
        let mut grants = plan.mounts().iter().filter_map(|mount| mount.kind.host_access());
        let mut items = Self {
            planned,
            hidden,
            has_shared: plan.held().iter().any(|held| held.copy.is_some() && is_shared(held)),
            _pins: pins,
            // Only Linux ties a grant to the folder, rather than to its path.
            is_swappable: !cfg!(target_os = "linux")
                || grants.any(|(path, access)| access == Access::Write && is_above(path)),
            project: plan.project().to_owned(),
            project_pin: open_folder(plan.project()),
            repositories: git.repositories,
            roots,
            frozen: frozen.collect(),
        };
        items.planned.extend(items.unplanned(&items.repositories, false));
        Some(items)
    }

    /// Whether the project, which commands still reach, is no longer where sbx would check it.
    pub(super) fn has_moved(&self) -> bool {
        let Some(Ok(own)) = self.project_pin.as_ref().map(File::metadata) else { return false };
        let is_own = |now: Metadata| (now.dev(), now.ino()) == (own.dev(), own.ino());
        own.nlink() > 0 && !self.project.metadata().is_ok_and(is_own)
    }

    /// What has come about since the plan was made, and the folders that could not be searched.
    pub(super) fn find_new(&self) -> (Vec<Item>, Vec<PathBuf>) {
        let now = self.repositories.find_again();
        let is_new = |folder: &&PathBuf| !self.repositories.unsearched.contains(folder);
        (self.unplanned(&now, true), now.unsearched.iter().filter(is_new).cloned().collect())
    }

    fn unplanned(&self, found: &Repositories, with_control_files: bool) -> Vec<Item> {
        let has_others = with_control_files && !found.has_same_places(&self.repositories);
        if found.links.is_empty() && !has_others {
            return Vec::new();
        }
        let control = if has_others { found.control_files() } else { Vec::new() };
        let links = found
            .links
            .iter()
            .map(|link| (link.clone(), Rule::Permissions, link.parent().map(Path::to_owned)));
        let all = control.into_iter().map(|it| (it.path, it.rule, it.git_dir)).chain(links);
        let mut known: HashSet<_> =
            self.planned.iter().map(|item| item.path().to_owned()).collect();
        let item = |(path, rule, git_dir): (PathBuf, Rule, Option<PathBuf>)| {
            let root = self.roots.iter().find(|root| path.starts_with(root))?;
            let is_open = !self.frozen.iter().any(|folder| path.starts_with(folder));
            (is_open && known.insert(path.clone()))
                .then(|| Item::new(path, rule, root.clone(), git_dir).checked(true))
        };
        all.filter_map(item).collect()
    }
}

fn item(held: &Held, guarded: Option<&Guarded>, project: &Path) -> Item {
    let name = held.name.strip_prefix(project).ok().and_then(Path::to_str);
    let listed = IN_PROJECT.iter().find(|(listed, _)| Some(*listed) == name).map(|(_, rule)| *rule);
    // A folder that only holds protected names is in neither table.
    let rule = listed.max(guarded.map(|it| it.rule)).unwrap_or(Rule::Unprotected);
    let git_dir = guarded.and_then(|guarded| guarded.git_dir.clone());
    Item::new(held.path.clone(), rule, held.root.clone(), git_dir)
        .copied(held.copy.clone())
        .checked(held.is_checked)
        .except(&held.excepted)
}

/// The hidden paths in each work tree.
fn hidden(plan: &Plan, repositories: &Repositories, is_instance: bool) -> Vec<Hidden> {
    let in_tree = |(tree, git_dir): (&Path, &Path)| {
        let paths = plan.mounts().iter().filter_map(|mount| match &mount.kind {
            MountKind::Hidden { source, .. } => source.strip_prefix(tree).ok().map(Path::to_owned),
            _ => None,
        });
        let paths = Some(Vec::from_iter(paths)).filter(|paths| !paths.is_empty())?;
        let upper = plan.policy().cow_layer().map(|layer| layer.join("upper"));
        let layer = upper.zip(git_dir.strip_prefix(plan.project()).ok().map(Path::to_owned));
        // A layer must not change while it is mounted.
        (layer.is_none() || !is_instance).then(|| Hidden { git_dir: git_dir.into(), paths, layer })
    };
    repositories.work_trees().filter_map(in_tree).collect()
}

/// Opens the folder on which a copy is mounted, so that no other gets its inode.
fn pin(held: &Held) -> Option<(File, u64)> {
    held.copy.as_ref()?;
    let folder = open_folder(&held.path)?;
    let inode = folder.metadata().ok()?.ino();
    Some((folder, inode))
}

fn open_folder(path: &Path) -> Option<File> {
    let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    open(path, flags, Mode::empty()).ok().map(File::from)
}
