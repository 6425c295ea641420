//! The changes that are held for a project: all that `cow` runs made, and those of other runs to
//! protected paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use sbx_changes::{Applied, Apply, Change, Guard, Pending, Protected, Review, Run};
use sbx_exec::{Error, Outcome, Sandbox};
use sbx_git::Global;
use sbx_policy::{MountKind, Plan, Policy};
use sbx_protected::SHARED_FOLDERS;
use serde_json::{Value, json};

use crate::context::Context;

/// Holds a store for each name.
const NAMED: &str = "named-changes";

pub(crate) fn store(context: &Context) -> PathBuf {
    let data = &context.dirs.data;
    context.changes().map_or_else(|| data.join("changes"), |name| data.join(NAMED).join(name))
}

/// Every project that has changes held, with their name if they have one. Where a project is not
/// recorded, the folder with its changes.
pub fn projects(context: &Context) -> BTreeSet<(Result<PathBuf, PathBuf>, Option<String>)> {
    let plain = Protected::projects(&context.protected_stores()).into_iter().map(Ok);
    let unnamed = Pending::projects(&store(context)).into_iter().chain(plain).map(|it| (it, None));
    let stores = std::fs::read_dir(context.dirs.data.join(NAMED)).into_iter().flatten().flatten();
    let named = stores.flat_map(|store| {
        let name = store.file_name().into_string().ok();
        Pending::projects(&store.path()).into_iter().map(move |project| (project, name.clone()))
    });
    unnamed.chain(named).collect()
}

/// `review`, with the files that the user's git ignores put last, and only counted unless `listed`.
pub fn outlined(context: &Context, review: Review, listed: bool) -> Review {
    review.ignoring(&Global::read(|name| context.env.get(name), &context.user.home), listed)
}

/// All that is held for one project.
pub struct Held {
    layer: Pending,
    plain: Protected,
    context: Context,
}

impl Held {
    /// For `project`, with only the built-in paths protected.
    pub fn of(context: &Context, project: &Path) -> Result<Self, Error> {
        let layer = pending(context, project)?;
        // What plain runs hold goes with the changes that have no name.
        let stores =
            context.changes().map_or(context.protected_stores(), |_| store(context).join("none"));
        let plain = Protected::of(&stores, layer.project());
        Ok(Self { layer, plain, context: context.clone() })
    }

    pub(crate) fn guarded(context: &Context, plan: &Plan) -> Result<Self, Error> {
        Ok(Self { layer: guarded(context, plan)?, ..Self::of(context, plan.project())? })
    }

    /// The project's real path.
    pub fn project(&self) -> &Path {
        self.layer.project()
    }

    /// What `cow` runs hold.
    pub fn layer(&self) -> &Pending {
        &self.layer
    }

    /// What is held now at and below `paths`, or anywhere if there are none.
    pub fn review(&self, paths: &[PathBuf]) -> Result<Review, Error> {
        Ok(self.layer.review_at(paths)?.with(self.told(self.plain.changes()?)).only(paths))
    }

    /// Lands changes. One that a plain run holds never keeps the layer's from landing.
    pub fn apply(&self, request: Apply) -> Result<Applied, Error> {
        let request = request.beside(self.project(), &self.told(self.plain.changes()?));
        let mut applied = self.layer.apply(&request)?;
        let plain = self.told(self.plain.apply(&request)?);
        applied.landed.extend(plain.landed);
        applied.skipped.extend(plain.skipped);
        if crate::caches::has_held(&self.context, self.project()) && !self.layer.has_changes()? {
            crate::caches::settle_held(&self.context, self.project(), true);
        }
        Ok(applied)
    }

    /// What [`apply_protected`](Self::apply_protected) would be about.
    pub fn review_protected(&self, request: &Apply) -> Result<Review, Error> {
        let mut changes = self.told(self.plain.changes()?);
        let names = request.naming(self.project());
        changes.retain(|change| names(change.path()));
        Ok(Review::of(changes))
    }

    /// Lands only changes that plain runs hold.
    pub fn apply_protected(&self, request: &Apply) -> Result<Applied, Error> {
        self.plain.apply(request).map(|applied| self.told(applied))
    }

    /// Drops the changes at and below `paths`, or all if there are none.
    pub fn discard(&self, paths: &[PathBuf]) -> Result<(), Error> {
        if !self.layer.is_known() && !self.plain.dir().exists() {
            self.context.existing_project(Some(self.project()))?;
        }
        self.require(paths)?;
        if paths.is_empty() {
            self.layer.discard()?;
        } else {
            self.layer.discard_paths(paths)?;
        }
        if paths.is_empty() || !self.layer.has_changes()? {
            crate::caches::settle_held(&self.context, self.project(), false);
        }
        self.told(((), self.plain.discard(paths)?));
        Ok(())
    }

    /// Fails unless a change is held at or below each of `paths`.
    pub fn require(&self, paths: &[PathBuf]) -> Result<(), Error> {
        if paths.is_empty() { Ok(()) } else { self.review(paths)?.require(paths) }
    }

    fn told<T>(&self, (result, notices): (T, Vec<String>)) -> T {
        notices.iter().for_each(|notice| self.context.notice(notice));
        result
    }
}

/// `policy`, holding changes to protected paths. Where sbx can store nothing, they stay refused.
pub(crate) fn holding(context: &Context, policy: Policy, is_run: bool) -> Result<Policy, Error> {
    let Ok(project) = context.cwd.join(policy.project()).canonicalize() else { return Ok(policy) };
    let store = Protected::of(&context.protected_stores(), &project);
    match is_run && store.create().is_err() {
        true => Ok(policy),
        false => policy.to_builder().hold_protected(store.dir()).build(),
    }
}

/// Begins a run on the layer, which is over the host's files and so lacks what other runs hold.
pub(crate) fn begin(context: &Context, project: &Path) -> Result<Run, Error> {
    let held = Held::of(context, project)?;
    let plain = Protected::of(&context.protected_stores(), held.project());
    if let Some(change) = held.told(plain.changes()?).first() {
        context.notice(&format!(
            "a --cow run does not see what is held of {}, and `git commit -a` would undo it; run `sbx apply --allow-protected` or `sbx discard` first",
            change.name()
        ));
    }
    let run = held.layer.begin()?;
    if let Some(error) = run.left_outdated() {
        context.notice(&format!("this run may not see some of your latest edits: {error}"));
    }
    Ok(run)
}

pub(crate) fn pending(context: &Context, project: &Path) -> Result<Pending, Error> {
    Pending::new(store(context), project)
}

/// The changes held for the plan's project, with all that the plan guards or watches protected.
pub fn guarded(context: &Context, plan: &Plan) -> Result<Pending, Error> {
    Ok(pending(context, plan.project())?.protect(protected(plan)))
}

/// A change, as an item of `sbx diff --json`.
pub fn to_json(change: &Change) -> Value {
    let mut entry =
        json!({"path": change.path().to_string_lossy(), "kind": change.kind().as_str()});
    if let Some(guard) = change.guard() {
        entry["guard"] = guard.as_str().into();
    }
    if change.conflicts() {
        entry["conflict"] = true.into();
    }
    entry
}

pub(crate) fn finish(
    context: &Context,
    mut run: Run,
    sandbox: &Sandbox,
    outcome: Result<Outcome, Error>,
) -> Result<Outcome, Error> {
    // A command that has run keeps its result, even if it has made its policy unplannable.
    if let Ok(outcome) = &outcome
        && !run.is_untouched()
        && let Ok(plan) = sandbox.plan(outcome.engine())
    {
        run = run.protect(protected(&plan));
    }
    match run.finish() {
        Ok(review) => Ok(listed(outcome?, &review)),
        Err(error) => unrecorded(context, outcome, &error),
    }
}

/// An `error` at a run's end loses nothing: the layer has the changes, and the next call records them.
pub(crate) fn unrecorded(
    context: &Context,
    outcome: Result<Outcome, Error>,
    error: &Error,
) -> Result<Outcome, Error> {
    let cause = error.message();
    let warning = format!(
        "the run's changes are held, but cannot be listed yet: {cause}; put that right, and `sbx diff` shows them"
    );
    context.notice(&warning);
    outcome.map(|outcome| outcome.with_warning(warning))
}

fn protected(plan: &Plan) -> impl Iterator<Item = &Path> {
    // A folder on the way to a guard is only held in place.
    let guards = plan
        .mounts()
        .iter()
        .filter(|mount| mount.guard && !matches!(mount.kind, MountKind::Pin { is_dir: true, .. }));
    let guarded = guards.filter_map(|mount| {
        let inside = mount.guest.strip_prefix(plan.workdir()).ok()?;
        (!inside.as_os_str().is_empty()).then_some(inside)
    });
    let is_shared = |name: &Path| SHARED_FOLDERS.iter().any(|it| plan.project().join(it) == name);
    let held = plan.held().iter().filter(move |held| !held.is_lifted && !is_shared(&held.name));
    guarded.chain(plan.watched().iter().map(PathBuf::as_path)).chain(held.map(|held| &*held.path))
}

/// `outcome`, with the paths that are now held.
pub(crate) fn listed(outcome: Outcome, review: &Review) -> Outcome {
    let entry = |change: &Change| {
        let guard = change.guard().map(Guard::as_str);
        sbx_exec::HeldChange::new(change.path(), change.kind().as_str(), guard, change.conflicts())
    };
    outcome.with_changes(review.changes().iter().map(entry))
}
