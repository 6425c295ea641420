//! A private home and temporary folder for engines without mounts: a new folder on the host, with
//! the generated files in it and a link wherever the plan has a mount.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::path::{Path, PathBuf};

use sbx_launch::setup::{self, Content};
use sbx_policy::{Access, MountKind, Plan};

use super::driver::{Lasting, Run};
use crate::certificates;
use crate::host::Caller;
use crate::variables::{self, Variables};

pub(super) struct PrivateDir {
    path: PathBuf,
    is_reused: bool,
    /// The plan's private folders, each with its name in this one.
    stand_ins: Vec<(PathBuf, PathBuf)>,
    lasting: Vec<Lasting>,
}

fn host_temp(caller: &Caller) -> PathBuf {
    let named = caller.env.path("TMPDIR").and_then(|dir| dir.canonicalize().ok());
    named.or_else(|| Path::new("/tmp").canonicalize().ok()).unwrap_or_else(|| "/tmp".into())
}

impl PrivateDir {
    /// Under a new name in the host's temporary folder.
    pub(super) fn fresh(plan: &Plan, caller: &Caller) -> Self {
        Self::at(host_temp(caller).join(Self::fresh_name()), plan)
    }

    /// Under the project's usual name there, since build tools start afresh when a path changes.
    /// Where another run or another user has that name, under a new one.
    pub(super) fn usual(&Run { plan, caller, is_contested, is_instance, .. }: &Run<'_>) -> Self {
        // An instance would keep the name from plain runs for as long as it is up.
        let key = (caller.user.uid, plan.project(), is_instance);
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
        let path = host_temp(caller).join(format!("sbx-{hash:016x}"));
        match !is_contested && sbx_launch::can_claim(&path) {
            true => Self::at(path, plan).reused(),
            false => Self::fresh(plan, caller),
        }
    }

    pub(super) fn reused(self) -> Self {
        Self { is_reused: true, ..self }
    }

    pub(super) fn fresh_name() -> String {
        format!("sbx-{:016x}", RandomState::new().hash_one(std::process::id()))
    }

    pub(super) fn at(path: PathBuf, plan: &Plan) -> Self {
        let mut stand_ins = vec![(plan.home().to_owned(), PathBuf::from("home"))];
        for mount in plan
            .mounts()
            .iter()
            .filter(|mount| matches!(mount.kind, MountKind::Scratch { mode: 0o755, .. }))
        {
            if !stand_ins.iter().any(|(folder, _)| mount.guest.starts_with(folder)) {
                stand_ins.push((mount.guest.clone(), format!("tool-{}", stand_ins.len()).into()));
            }
        }
        Self { path, is_reused: false, stand_ins, lasting: Vec::new() }
    }

    /// With these in place of new folders.
    pub(super) fn with(self, lasting: &[Lasting]) -> Self {
        Self { lasting: lasting.to_vec(), ..self }
    }

    /// The folders that the command may write.
    pub(super) fn writable(&self) -> impl Iterator<Item = &Path> {
        [&*self.path].into_iter().chain(self.lasting.iter().map(|lasting| &*lasting.dir))
    }

    /// The folder whose contents the command's user might miss, unless it is kept.
    pub(super) fn thrown_away(&self) -> Vec<OsString> {
        vec![self.path.join("home").into()]
    }

    fn lasting_place(&self, guest: &Path) -> Option<PathBuf> {
        self.lasting.iter().find_map(|it| {
            Some(
                it.dir
                    .components()
                    .chain(guest.strip_prefix(&it.guest).ok()?.components())
                    .collect(),
            )
        })
    }

    pub(super) fn home(&self) -> PathBuf {
        self.lasting_place(&self.stand_ins[0].0).unwrap_or_else(|| self.path.join("home"))
    }

    pub(super) fn temp(&self) -> PathBuf {
        self.path.join("tmp")
    }

    fn name_for(&self, guest: &Path) -> Option<PathBuf> {
        self.stand_ins.iter().find_map(|(folder, name)| {
            Some(name.components().chain(guest.strip_prefix(folder).ok()?.components()).collect())
        })
    }

    pub(super) fn contents(&self, plan: &Plan) -> setup::PrivateDir {
        let mut contents =
            BTreeMap::from(["home", "tmp"].map(|name| (PathBuf::from(name), Content::Dir)));
        // A long link takes a disk block, which is slow to free, so these all go through one.
        for Lasting { guest, dir } in &self.lasting {
            if let Some(name) = self.name_for(guest).filter(|_| guest.parent() == Some(plan.home()))
                && let Some((store, own)) = dir.parent().zip(dir.file_name())
            {
                contents.insert("kept".into(), Content::Symlink(store.into()));
                contents.insert(name, Content::Symlink(Path::new("../kept").join(own).into()));
            }
        }
        for mount in plan.mounts() {
            let content = match (&mount.kind, mount.kind.host_access()) {
                (MountKind::Scratch { .. }, _) => Content::Dir,
                (MountKind::File { contents }, _) => Content::File(contents.clone()),
                (MountKind::Symlink { .. }, _) => Content::Symlink(mount.guest.clone().into()),
                (_, Some((source, access))) if access > Access::None => {
                    Content::Symlink(source.into())
                }
                _ => continue,
            };
            let Some(name) = self.name_for(&mount.guest) else { continue };
            // Anything made below a link would be made on the host.
            if name
                .ancestors()
                .any(|place| matches!(contents.get(place), Some(Content::Symlink(_))))
            {
                continue;
            }
            let parents = name.ancestors().skip(1).filter(|parent| parent.file_name().is_some());
            contents.extend(parents.map(|parent| (parent.to_owned(), Content::Dir)));
            contents.insert(name, content);
        }
        let contents = contents.into_iter().map(|(name, content)| (name.into(), content)).collect();
        setup::PrivateDir { path: self.path.clone().into(), is_reused: self.is_reused, contents }
    }

    /// The environment of a command that is confined to this folder and its grants.
    pub(super) fn variables(&self, &Run { plan, caller, proxy, .. }: &Run<'_>) -> Variables {
        let mut variables = variables::for_plan(plan, caller, |variables| {
            if !plan.policy().is_lenient() {
                self.redirect(variables, plan, caller);
            }
            self.redirect_python(variables, plan);
            // Not those in a kept home, which another run may replace with its own.
            if let Some(name) = certificates::placed(plan).and_then(|it| self.name_for(it)) {
                variables::trust_certificates(variables, &self.path.join(name));
            }
            variables::set(variables, "TMPDIR", self.temp());
            variables.extend(proxy.into_iter().flat_map(|proxy| proxy.variables.clone()));
        });
        variables::extend_python_path(&mut variables, plan, &self.home());
        variables
    }

    /// Points Python at this folder's copy of the module that directs pip.
    pub(super) fn redirect_python(&self, variables: &mut Variables, plan: &Plan) {
        if let Some(name) = crate::python::folder(plan).and_then(|folder| self.name_for(folder)) {
            variables::set(variables, "PYTHONPATH", self.path.join(name));
        }
    }

    /// Points the variables at the stand-ins. Toolchains keep their real paths.
    fn redirect(&self, variables: &mut Variables, plan: &Plan, caller: &Caller) {
        variables::point_at_toolchains(variables, plan, caller);
        for (name, path) in sbx_detect::cache_homes(&caller.env, &caller.user.home) {
            variables.extend(
                name.zip(self.lasting_place(&path)).map(|(name, it)| (name.into(), it.into())),
            );
        }
        // Java takes the home from the user's account.
        let options = variables.entry("MAVEN_OPTS".into()).or_default();
        options.extend([" -Duser.home=".as_ref(), self.home().as_os_str()]);
        for value in
            variables.values_mut().filter(|value| !value.as_encoded_bytes().contains(&b':'))
        {
            let path = Path::new(value);
            let is_private = plan
                .mount_at(path)
                .is_some_and(|mount| matches!(mount.kind, MountKind::Scratch { .. }));
            let fresh = || Some(self.path.join(self.name_for(path)?));
            let is_placed = self.writable().any(|folder| path.starts_with(folder));
            if is_private
                && !is_placed
                && let Some(place) = self.lasting_place(path).or_else(fresh)
            {
                *value = place.into();
            }
        }
        variables::set(variables, "HOME", self.home());
        // These three ignore TMPDIR. The user's own options for Java come later, and so win.
        variables::set(variables, "TMPPREFIX", self.temp().join("zsh"));
        variables::set(variables, "TMUX_TMPDIR", self.temp());
        let mut options = variables::java_property("java.io.tmpdir", &self.temp());
        if let Some(own) = variables.get(OsStr::new("JAVA_TOOL_OPTIONS")) {
            options.extend([OsStr::new(" "), own]);
        }
        variables::set(variables, "JAVA_TOOL_OPTIONS", options);
        // git stops at a file that exists and cannot be read. The generated one has its settings.
        if !variables.contains_key(OsStr::new("GIT_CONFIG_SYSTEM")) {
            variables::set(variables, "GIT_CONFIG_NOSYSTEM", "1");
        }
        variables::set(variables, "GIT_ATTR_NOSYSTEM", "1");
    }
}
