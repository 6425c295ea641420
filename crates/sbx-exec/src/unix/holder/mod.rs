//! Holding what commands do to protected paths: one window of the store for each.

mod items;

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use items::Items;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use sbx_changes::{Change, Protected, Refusal, Showing, Window};
use sbx_launch::unix::Link;
use sbx_policy::{Enforcement, Error, ErrorKind, Features, Guarantee, Held, Plan, Rating};

use crate::context::{Context, Notify};
use crate::engines::CommandId;
use crate::host::Git;
use crate::lock::lock;
use crate::{HeldChange, os_error};

/// A held version is a new file in each run. Git would refuse to abort a merge over it, as "not
/// uptodate", if it compared more than the size and the time of the last write.
const LOOSE_STAT: &[(&str, &str)] =
    &[("GIT_CONFIG_PARAMETERS", "'core.checkstat=minimal' 'core.trustctime=false'")];

const NOT_IN_FORCE: &str = "the change to sbx.toml that is held has no effect; `sbx diff` shows it, and `sbx apply --allow-protected` lands it";

const MOVED: &str =
    "the project was moved or deleted during the run, so its protected paths were not checked";

pub(super) struct Holder(Arc<Shared>);

struct Shared {
    store: Protected,
    items: Items,
    showing: Showing,
    /// Whether processes can live on where sbx cannot see them.
    is_blind: bool,
    is_workspace: bool,
    is_instance: bool,
    notify: Notify,
    state: Mutex<State>,
}

/// Empty once it is closed. It has a lock of its own, so each command queues for the store by itself.
type SharedWindow = Arc<Mutex<Option<Window>>>;

#[derive(Default)]
struct State {
    windows: BTreeMap<CommandId, SharedWindow>,
    /// The commands that have ended and left processes behind.
    lingering: Vec<CommandId>,
    /// What is newly held, until the command's outcome takes it.
    held: BTreeMap<CommandId, Vec<HeldChange>>,
    /// A file that the command could write to, until its outcome is rated.
    exposed: BTreeMap<CommandId, PathBuf>,
    notices: Vec<String>,
}

impl Holder {
    /// How long a change takes to pass between the host and a copy while a command runs.
    pub(super) const REFRESH: Duration = Duration::from_millis(500);

    /// The holder for `plan`, if it needs one.
    pub(super) fn new(
        context: &Context,
        plan: &Plan,
        git: Git,
        is_instance: bool,
    ) -> Result<Option<Self>, Error> {
        let store = context.policy.protected_store();
        let Some((store, items)) =
            store.and_then(|it| Some((it, Items::of(plan, git, is_instance)?)))
        else {
            return Ok(None);
        };
        Ok(Some(Self(Arc::new(Shared {
            store: Protected::new(context.caller.cwd.join(store), plan.project()),
            items,
            showing: if plan.policy().is_strict() { Showing::Trusted } else { Showing::Held },
            is_blind: plan.engine().capabilities().oci,
            is_workspace: plan.policy().is_workspace(),
            is_instance,
            notify: context.notify.clone(),
            state: Mutex::default(),
        }))))
    }

    /// Whether init can make the mounts of `plan` while the holder [readies](Self::ready) the copies.
    pub(super) fn can_overlap(plan: &Plan) -> bool {
        let is_there =
            |held: &Held| held.excepted.is_empty() && held.copy.as_deref().is_none_or(Path::exists);
        plan.policy().cow_layer().is_none() && plan.held().iter().all(is_there)
    }

    /// Brings the copies up to date, and opens the window of a lone command. Gives false if some
    /// path cannot be held, which `features` then says for another plan.
    pub(super) fn ready(&self, features: &mut Features) -> Result<bool, Error> {
        let shared = &self.0;
        let showing = if shared.is_instance { Showing::Trusted } else { shared.showing };
        match shared.open(None, Vec::new(), showing) {
            Ok(()) => {
                // An instance only needed the copies. Each of its commands gets a window.
                shared.is_instance.then(|| shared.close(None));
                Ok(true)
            }
            Err(Refusal::Unfit { paths, notices })
                if paths.iter().any(|path| !features.uncopyable.contains(path)) =>
            {
                features.uncopyable.extend(paths);
                shared.state().notices.extend(notices);
                Ok(false)
            }
            Err(refusal) => Err(refused(refusal)),
        }
    }

    /// Opens the window of an instance's command. It closes when the keeper behind `link` ends,
    /// which is once all processes of that command have.
    pub(super) fn begin(&self, id: u64, link: &Link) -> Result<(), Error> {
        let failed = |cause| os_error("watch the command", cause);
        let (keeper, shared) = (link.sender().map_err(failed)?, Arc::downgrade(&self.0));
        self.0.open(Some(id), self.0.items.find_new().0, self.0.showing).map_err(refused)?;
        let watch = move || {
            let timeout = PollTimeout::try_from(Self::REFRESH).unwrap_or(PollTimeout::MAX);
            loop {
                let mut fds = [PollFd::new(keeper.as_fd(), PollFlags::empty())];
                let has_ended = poll(&mut fds, timeout).is_ok_and(|ready| ready > 0);
                let Some(shared) = shared.upgrade() else { return };
                if has_ended {
                    return shared.end(Some(id), false);
                }
                shared.refresh(Some(id));
            }
        };
        std::thread::Builder::new().name("sbx".into()).spawn(watch).map(drop).map_err(failed)
    }

    /// The variables that the command needs.
    pub(super) fn variables(&self, id: CommandId) -> &'static [(&'static str, &'static str)] {
        let shows_held = self.0.with_window(id, |window| window.shows_held());
        if shows_held == Some(true) { LOOSE_STAT } else { &[] }
    }

    pub(super) fn refresh(&self, id: CommandId) {
        self.0.refresh(id);
    }

    /// Checks up on a command that has ended, and gives what is newly held.
    pub(super) fn end(&self, id: CommandId, has_survivors: bool) -> Vec<HeldChange> {
        self.0.end(id, has_survivors);
        self.0.state().held.remove(&id).unwrap_or_default()
    }

    /// Rates what the plan could not know of: a held file that is new, or one made since.
    pub(super) fn lower(&self, id: CommandId, enforcement: &mut Enforcement) {
        const EXPOSED: &str = "is on the host until the command ends";
        if self.0.items.has_moved() {
            enforcement.rate(Guarantee::ProtectedPaths, Rating::none(MOVED));
        }
        let known = enforcement.get(Guarantee::ProtectedPaths).and_then(Rating::gap);
        let is_said = known.is_some_and(|gap| gap.contains(EXPOSED));
        if let Some(file) = self.0.state().exposed.remove(&id).filter(|_| !is_said) {
            let gap = format!("a change to {file:?} {EXPOSED}");
            enforcement.rate(Guarantee::ProtectedPaths, Rating::partial(gap));
        }
    }

    /// Checks up on everything, once the sandbox has no process left.
    pub(super) fn end_all(&self) {
        let first_open = || self.0.state().windows.keys().next().copied();
        std::iter::from_fn(first_open).for_each(|id| self.0.close(id));
    }

    pub(super) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.0.state().notices)
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        self.end_all();
        self.take_notices().iter().for_each(|notice| (self.0.notify)(notice));
    }
}

fn refused(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Failed(error) => error,
        Refusal::Unfit { paths, .. } => Error::new(
            ErrorKind::Setup,
            format!("the protected {:?} is too large to hold, or cannot be read", paths[0]),
            "start the sandbox again, or name that path with --protect",
        ),
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn with_window<T>(&self, id: CommandId, act: impl FnOnce(&mut Window) -> T) -> Option<T> {
        let window = self.state().windows.get(&id).cloned()?;
        lock(&window).as_mut().map(act)
    }

    fn open(
        &self,
        id: CommandId,
        new: Vec<sbx_changes::Item>,
        showing: Showing,
    ) -> Result<(), Refusal> {
        if self.items.has_moved() {
            let message = "the project has moved since its sandbox started";
            return Err(Error::new(
                ErrorKind::Setup,
                message,
                "move it back, or start the sandbox again",
            )
            .into());
        }
        self.store.create()?;
        let items = [&self.items.planned[..], &new].concat();
        let mut window = self.store.open(items, &self.items.hidden, showing)?;
        let mut state = self.state();
        state.notices.append(&mut window.take_notices());
        // It may be the user's own edit, made while a command ran.
        if id.is_none() && window.holds("sbx.toml") {
            state.notices.push(NOT_IN_FORCE.into());
        }
        state.exposed.extend(window.exposed().map(|file| (id, file.to_owned())));
        state.windows.insert(id, Arc::new(Mutex::new(Some(window))));
        Ok(())
    }

    fn refresh(&self, id: CommandId) {
        // A crowd of commands would otherwise keep the store from those that start or end.
        if !self.store.is_locked() && !self.items.has_moved() {
            // What fails here is tried again, and reported, when the window closes.
            let _ = self.with_window(id, |window| window.refresh(false));
        }
    }

    fn end(&self, id: CommandId, has_survivors: bool) {
        let mut state = self.state();
        // One window is enough for all that cannot be seen.
        let is_first_unseen =
            self.is_blind && id.is_some() && state.lingering.iter().all(|it| *it == id);
        state.lingering.retain(|lingering| *lingering != id);
        let lingers = state.windows.contains_key(&id) && (has_survivors || is_first_unseen);
        state.lingering.extend(lingers.then_some(id));
        let lingering = state.lingering.clone();
        drop(state);
        if !lingers {
            self.close(id);
        }
        for lingering in lingering {
            self.with_window(lingering, |window| self.check(window, id));
        }
    }

    /// If another thread is closing the window, this waits until its findings are noted.
    fn close(&self, id: CommandId) {
        let Some(shared) = self.state().windows.get(&id).cloned() else { return };
        let mut open = lock(&shared);
        let closed = open.take().map(|mut window| {
            self.check(&mut window, id);
            // Left open, it makes a later call warn of what has changed.
            if self.items.has_moved() { Ok(()) } else { window.close() }
        });
        let mut state = self.state();
        state.notices.extend(closed.and_then(Result::err).map(|error| error.to_string()));
        state.lingering.retain(|lingering| *lingering != id);
        state.windows.remove(&id);
    }

    /// Holds what was changed in `window`, for the outcome of the command `ended`.
    fn check(&self, window: &mut Window, ended: CommandId) {
        if self.items.has_moved() {
            let hint = "read them, or move it back before any other call there and `sbx diff` names those that changed";
            self.state().notices.push(format!("{MOVED}; {hint}"));
            // What has taken its place may be the command's work.
            if !self.items.is_swappable || self.items.project.symlink_metadata().is_err() {
                return;
            }
        }
        if self.items.has_shared {
            // What lands from a copy may be a repository, and must be there to be found.
            let _ = window.refresh(!self.is_instance);
        }
        let (new, unsearched) = self.items.find_new();
        let checked = window.check(new);
        let mut state = self.state();
        // Another command's window may have found the same.
        let told = state.held.get(&ended).map_or(&[][..], Vec::as_slice);
        let is_news = |change: &Change| !told.contains(&listed(change));
        let checked = checked.map(|held| Vec::from_iter(held.into_iter().filter(is_news)));
        state.notices.append(&mut window.take_notices());
        state.notices.extend(unsearched.iter().map(|folder| {
            format!("{folder:?} could not be checked; read it before you use git on the host")
        }));
        match checked {
            Ok(held) if held.is_empty() => {}
            Ok(held) => {
                let on_host = held.iter().find(|change| window.was_on_host(change));
                state.notices.push(self.notice_of(&held, on_host.is_some()));
                state.exposed.extend(on_host.map(|change| (ended, change.path().to_owned())));
                state.held.entry(ended).or_default().extend(held.iter().map(listed));
            }
            Err(error) => state.notices.push(format!("protected paths were not checked: {error}")),
        }
    }

    fn notice_of(&self, held: &[Change], was_on_host: bool) -> String {
        const MOST_NAMED: usize = 8;
        let mut names: Vec<_> = held.iter().take(MOST_NAMED).map(Change::name).collect();
        names.extend(held.get(MOST_NAMED).map(|_| format!("{} more", held.len() - MOST_NAMED)));
        let same = if self.is_workspace { ", both with this -w" } else { "" };
        let yours =
            if was_on_host { "; any edit of yours during the run is part of it" } else { "" };
        format!(
            "held for review, since the host would obey it: {}; `sbx diff` shows it, and `sbx apply --allow-protected` lands it{same}{yours}",
            names.join(", ")
        )
    }
}

fn listed(change: &Change) -> HeldChange {
    let guard = change.guard().map(sbx_changes::Guard::as_str);
    HeldChange::new(change.path(), change.kind().as_str(), guard, change.conflicts())
}
