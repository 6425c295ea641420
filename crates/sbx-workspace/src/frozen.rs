//! Frozen layers: what an overlay had written when a snapshot or fork was made. They never change,
//! so any number of workspaces and snapshots share them.
//!
//! ```text
//! .layers/LEVEL-ID/            what was an overlay's `upper`, or a merge of several
//! .layers.lock                 shared while layers are added or named, exclusive to collect them
//! NAME/layers/LAYER/stack      a link whose text lists the layers beneath `upper`, from the top
//!                   stack.new  takes its place as soon as all that it lists exist
//! ```

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Context, Result, if_present};
use crate::lock::Lock;
use crate::record::{LAYERS, SNAPSHOTS, Workspace};
use crate::store::{WorkspaceStore, names_in};
use crate::swap::{restored, set_aside};
use crate::{stored, tree};

const FROZEN: &str = ".layers";
const STACK: &str = "stack";
const NEW_STACK: &str = "stack.new";
/// This many layers of one level become one of the next, so a stack grows with the logarithm of
/// the number of snapshots.
const FAN_IN: usize = 12;
/// Well within what the text of a link and the options of a mount can list.
const MAX_STACK: usize = 80;

/// The names of frozen layers, the first on top.
pub(crate) type Stack = Vec<String>;

fn level(layer: &str) -> u32 {
    layer.split('-').next().and_then(|level| level.parse().ok()).unwrap_or_default()
}

fn new_name(level: u32) -> String {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    format!(
        "{level}-{now:x}-{:x}",
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), now)
    )
}

fn read(link: &Path) -> Result<Option<Stack>> {
    let text = if_present(fs::read_link(link)).cannot("read", link)?;
    Ok(text.map(|text| text.to_string_lossy().split(' ').map(String::from).collect()))
}

/// Gives the layer in the new folder `store` this stack.
pub(crate) fn share(stack: &Stack, store: &Path) -> Result<()> {
    fs::create_dir(store)
        .and_then(|()| symlink(stack.join(" "), store.join(STACK)))
        .cannot("create", store)
}

impl WorkspaceStore {
    pub(crate) fn frozen(&self, layer: &str) -> PathBuf {
        self.folder.join(FROZEN).join(layer)
    }

    /// Keeps every layer from being collected.
    pub(crate) fn keep_layers(&self) -> Result<Lock> {
        let path = self.folder.join(FROZEN).with_extension("lock");
        Lock::shared(&path).cannot("lock", &path)
    }

    fn stack(&self, store: &Path) -> Result<Stack> {
        let is_whole = |stack: &Stack| stack.iter().all(|layer| self.frozen(layer).exists());
        match read(&store.join(NEW_STACK))?.filter(is_whole) {
            Some(stack) => Ok(stack),
            None => Ok(read(&store.join(STACK))?.unwrap_or_default()),
        }
    }

    /// Each layer in the folder `layers` that has frozen ones, by its name.
    pub(crate) fn stacks(&self, layers: &Path) -> Result<Vec<(String, Stack)>> {
        let stacks =
            names_in(layers)?.into_iter().map(|name| Ok((self.stack(&layers.join(&name))?, name)));
        let stacks: Vec<(Stack, String)> = stacks.collect::<Result<_>>()?;
        Ok(stacks
            .into_iter()
            .filter(|(it, _)| !it.is_empty())
            .map(|(stack, name)| (name, stack))
            .collect())
    }

    /// Moves what an idle workspace has written to its overlays beneath them. It looks the same
    /// before, after and at any moment between.
    pub(crate) fn freeze(&self, workspace: &Workspace) -> Result<()> {
        for store in names_in(&workspace.layers())?.iter().map(|name| workspace.layers().join(name))
        {
            let upper = store.join("upper");
            let is_empty = || {
                if_present(fs::read_dir(&upper))
                    .map(|it| it.is_none_or(|mut it| it.next().is_none()))
            };
            if self.retry_with_rights(|| is_empty().cannot("read", &upper))? {
                continue;
            }
            stored::create_private_folder(&self.folder.join(FROZEN))?;
            self.replace_top(&store, 0, new_name(0), &upper)?;
            // The stack is as good unmerged, for as long as it can be mounted.
            match self.merge(&store) {
                Err(error) if self.stack(&store)?.len() > MAX_STACK => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn merge(&self, store: &Path) -> Result<()> {
        while let Some(layers) = self.due_for_merging(store)? {
            let name = new_name(level(&layers[0]) + 1);
            let draft = self.frozen(&format!("{name}.new"));
            let paths: Vec<PathBuf> = layers.iter().map(|layer| self.frozen(layer)).collect();
            let merge = || tree::merge(&paths, &draft).cannot("merge layers into", &draft);
            self.fill_anew(&draft, merge).inspect_err(|_| _ = self.delete(&draft))?;
            self.replace_top(store, layers.len(), name, &draft)?;
        }
        Ok(())
    }

    /// The lowest layer stays as it is, since it is usually the largest by far.
    fn due_for_merging(&self, store: &Path) -> Result<Option<Stack>> {
        let mut stack = self.stack(store)?;
        let is_due =
            stack.len() > FAN_IN && stack[..FAN_IN].iter().all(|it| level(it) == level(&stack[0]));
        stack.truncate(FAN_IN);
        Ok(is_due.then_some(stack))
    }

    /// Puts `folder` in the place of the topmost `count` layers, by one rename.
    fn replace_top(&self, store: &Path, count: usize, name: String, folder: &Path) -> Result<()> {
        let (mut stack, new, frozen) =
            (self.stack(store)?, store.join(NEW_STACK), self.frozen(&name));
        let settle = || fs::rename(&new, store.join(STACK)).cannot("write", &new);
        match read(&new)? {
            Some(left) if left == stack => settle()?,
            Some(_) => fs::remove_file(&new).cannot("remove", &new)?,
            None => {}
        }
        stack.splice(..count, [name]);
        symlink(stack.join(" "), &new).cannot("write", &new)?;
        self.retry_with_rights(|| fs::rename(folder, &frozen).cannot("freeze", folder))?;
        settle()
    }

    /// Deletes the frozen layers that no workspace or snapshot has.
    pub(crate) fn collect_layers(&self) -> Result<()> {
        let folder = self.folder.join(FROZEN);
        if !folder.exists() {
            return Ok(());
        }
        let collecting = Lock::exclusive(&folder.with_extension("lock")).cannot("lock", &folder)?;
        let mut wanted: HashSet<String> = HashSet::new();
        for workspace in self.list()?.iter().map(|name| self.folder.join(name)) {
            let snapshots = workspace.join(SNAPSHOTS);
            // In the order in which a restore moves them.
            let mut holders = vec![restored(&workspace, LAYERS), workspace.join(LAYERS)];
            holders
                .extend(names_in(&snapshots)?.iter().map(|name| snapshots.join(name).join(LAYERS)));
            for holder in holders {
                wanted.extend(self.stacks(&holder)?.into_iter().flat_map(|(_, stack)| stack));
            }
        }
        for unwanted in names_in(&folder)?.iter().filter(|name| !wanted.contains(*name)) {
            set_aside(&folder.join(unwanted))?;
        }
        drop(collecting);
        self.sweep(&folder);
        Ok(())
    }
}
