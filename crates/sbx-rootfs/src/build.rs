//! A build, from source to published generation.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::apk::Install;
use crate::collect::BUILD_LOCK;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::http::Client;
use crate::image::{GenerationId, IN_USE, Image, ROOT};
use crate::lock::Lock;
use crate::manifest::{self, Manifest};
use crate::progress::Progress;
use crate::recipe::{Recipe, Source};
use crate::remove::remove_tree;
use crate::resolve::has_file;
use crate::stage::{Build, Origin};
use crate::store::ImageStore;
use crate::{alpine, copy, oci, prepare, unpack};

type Installed = std::result::Result<(), String>;

impl ImageStore {
    /// Opens `name`, building it first if there is none. See [`build`](Self::build).
    pub fn ensure(
        &self,
        name: &str,
        recipe: &Recipe,
        mut install: impl FnMut(&Install) -> std::result::Result<(), String>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Image> {
        match self.find(name)? {
            Some(image) => Ok(image),
            None => self.build_unless(&|_| true, name, recipe, &mut install, &mut progress),
        }
    }

    /// Builds a new generation and makes it the current one of `name`, in one atomic step.
    ///
    /// `install` is called only if there are packages; its error says why the command failed.
    /// Builds in one store take turns, and one that waited for the same recipe takes that result.
    pub fn build(
        &self,
        name: &str,
        recipe: &Recipe,
        mut install: impl FnMut(&Install) -> std::result::Result<(), String>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Image> {
        let before = self.current(name)?;
        let built_meanwhile = |image: &Image| {
            Some(image.generation()) != before.as_ref()
                && image.manifest.recipe == recipe.fingerprint()
        };
        self.build_unless(&built_meanwhile, name, recipe, &mut install, &mut progress)
    }

    fn build_unless(
        &self,
        will_do: &dyn Fn(&Image) -> bool,
        name: &str,
        recipe: &Recipe,
        install: &mut dyn FnMut(&Install) -> Installed,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Image> {
        recipe.validate()?;
        let turn = self.wait_for_turn(progress)?;
        if let Some(image) = self.find(name).ok().flatten().filter(will_do) {
            return Ok(image);
        }
        let built = self.new_stage().and_then(|(id, stage)| {
            Build { store: self, stage: &stage, name, recipe, progress }.fill(install)?;
            self.publish(&stage, name, &id)
        });
        // Tidying is repeated by the next build, so its failure must not hide this one's outcome.
        let _ = remove_tree(&self.folder.join("staging"));
        drop(turn);
        let _ = self.collect();
        built
    }

    fn wait_for_turn(&self, progress: &mut dyn FnMut(Progress)) -> Result<Lock> {
        self.subfolder("names")?;
        let path = self.folder.join(BUILD_LOCK);
        if let Some(lock) = Lock::try_exclusive(&path).cannot("lock", &path)? {
            return Ok(lock);
        }
        progress(Progress::Waiting);
        Lock::exclusive(&path).cannot("lock", &path)
    }

    fn new_stage(&self) -> Result<(GenerationId, PathBuf)> {
        self.remove_build_leftovers()?;
        let id = GenerationId::derive(&format!("{:?} {}", SystemTime::now(), std::process::id()));
        let stage = self.subfolder(&format!("staging/{id}"))?;
        Ok((id, stage))
    }

    fn publish(&self, stage: &Path, name: &str, id: &GenerationId) -> Result<Image> {
        let (pins, in_use) = (stage.join("pins"), stage.join(IN_USE));
        fs::create_dir(&pins).cannot("create", &pins)?;
        // Held until the name points here, or a collector could take the generation for unused.
        let lock = File::create(&in_use).and_then(|_| Lock::shared(&in_use));
        let _in_use = lock.cannot("lock", &in_use)?;
        let new_link = stage.with_extension("name");
        symlink(id.as_str(), &new_link).cannot("create", &new_link)?;

        self.subfolder("generations")?;
        let folder = self.generation_folder(id);
        fs::rename(stage, &folder).cannot("create", &folder)?;
        flush(&folder).cannot("write", &folder)?;
        let link = self.name_link(name)?;
        fs::rename(&new_link, &link).cannot("replace", &link)?;
        // The old generation is deleted next, so the disk must no longer name it.
        let names = self.folder.join("names");
        File::open(&names).and_then(|names| names.sync_all()).cannot("write", &names)?;
        self.open_generation(id)
    }
}

impl Build<'_> {
    fn fill(&mut self, install: &mut dyn FnMut(&Install) -> Installed) -> Result<()> {
        let (root, recipe) = (self.stage.join(ROOT), self.recipe);
        let origin = match &recipe.source {
            Source::Alpine => self.download(&root)?,
            Source::Path(path) => self.import(path, &root)?,
            Source::Registry(reference) => oci::pull(self, reference)?,
        };
        prepare::add_mount_points(&root)?;
        let working_dir = origin.container.as_ref().and_then(|it| it.working_dir.as_deref());
        working_dir.map_or(Ok(()), |dir| prepare::add_folder(&root, dir))?;
        if let Some(command) = Install::plan(&root, recipe)? {
            (self.progress)(Progress::Installing);
            install(&command).map_err(|cause| {
                Error::new(
                    ErrorKind::Install,
                    format!("cannot install packages: {}", cause.trim()),
                    "check the package names and that the mirror can be reached",
                )
            })?;
        }

        (self.progress)(Progress::Publishing);
        let size = prepare::seal(&root)?;
        if origin.container.is_none() {
            prepare::link_var_tmp(&root)?;
        }
        prepare::check_ready(&root, recipe, origin.container.is_some())?;
        origin.owners.write(self.stage)?;
        let manifest = Manifest {
            version: manifest::VERSION,
            name: self.name.to_owned(),
            created: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            source: origin.source,
            sha256: origin.sha256,
            alpine_version: origin.alpine_version,
            tier: recipe.tier as u8,
            packages: recipe.packages(),
            size,
            recipe: recipe.fingerprint(),
            container: origin.container,
        };
        manifest.write(&self.stage.join(manifest::FILE_NAME))
    }

    fn import(&mut self, path: &Path, root: &Path) -> Result<Origin> {
        (self.progress)(Progress::Unpacking);
        let (store, max_size) = (&self.store.folder, self.recipe.max_size);
        // A pipe, such as /dev/stdin, has no canonical path.
        let source = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let origin = if !source.is_dir() {
            let owners = unpack::unpack_root(path, root, max_size)?;
            if is_container_image(root) {
                let layout = self.stage.with_extension("layout");
                fs::rename(root, &layout).cannot("create", &layout)?;
                let origin = oci::import(self, &layout)?;
                // Now, so that it is never written to the disk.
                remove_tree(&layout).map(|()| origin)?
            } else {
                Origin { owners, ..Origin::default() }
            }
        } else if is_container_image(&source) {
            oci::import(self, &source)?
        } else if store.canonicalize().cannot("open", store)?.starts_with(&source) {
            let message = format!("{source:?} contains the image store");
            return Err(Error::new(ErrorKind::Invalid, message, "give a folder outside it"));
        } else {
            Origin { owners: copy::copy_tree(&source, root, max_size)?, ..Origin::default() }
        };
        Ok(Origin { source: source.display().to_string(), ..origin })
    }

    fn download(&mut self, root: &Path) -> Result<Origin> {
        let (recipe, progress) = (self.recipe, &mut *self.progress);
        let client = Client::new(alpine::mirror(recipe), recipe, None)?;
        progress(Progress::Resolving);
        let release = alpine::find_release(recipe, &client, progress)?;
        let tarball = self.store.subfolder("downloads")?.join(&release.download.sha256);
        client.fetch(&release.download, &tarball, progress)?;

        progress(Progress::Unpacking);
        let owners = unpack::unpack_root(&tarball, root, recipe.max_size)?;
        prepare::write_file(root, "/etc/apk/repositories", &release.repositories)?;
        Ok(Origin {
            source: release.download.url,
            sha256: Some(release.download.sha256),
            alpine_version: Some(release.version),
            owners,
            container: None,
        })
    }
}

/// Whether `folder` is an OCI layout or the output of `docker save`, and not a root.
fn is_container_image(folder: &Path) -> bool {
    !has_file(folder, "/bin/sh")
        && ["oci-layout", "manifest.json"].iter().any(|name| folder.join(name).is_file())
}

/// Puts a whole tree on disk, far faster than one fsync for each file.
#[cfg(target_os = "linux")]
fn flush(folder: &Path) -> std::io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

#[cfg(not(target_os = "linux"))]
fn flush(folder: &Path) -> std::io::Result<()> {
    rustix::fs::sync();
    File::open(folder)?.sync_all()
}
