//! The folder that holds images.
//!
//! ```text
//! names/NAME         symlink whose text is the current generation's id; `+` stands for `/`
//! generations/ID/    root/, manifest.toml, owners, in-use.lock, pins/
//! layers/SHA256/     root/ and owners of a container image's layer; generations link to its files
//! downloads/SHA256   archives that a generation was made from
//! staging/           the build in progress, under build.lock
//! trash/             generations being deleted, under collect.lock
//! ```

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, ErrorKind, Result, if_present};
use crate::image::{GenerationId, Image};

/// Images in one folder, safe to share between threads and processes.
#[derive(Debug, Clone)]
pub struct ImageStore {
    pub(crate) folder: PathBuf,
}

impl ImageStore {
    /// The store in `folder`, which the first build creates with mode 0700.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { folder: std::path::absolute(&folder).unwrap_or(folder) }
    }

    /// The current generation of `name`.
    pub fn open(&self, name: &str) -> Result<Image> {
        self.find(name)?.ok_or_else(|| no_image(name))
    }

    /// One generation, even if its image has since been rebuilt or removed.
    pub fn open_generation(&self, id: &GenerationId) -> Result<Image> {
        Image::open(&self.generation_folder(id), id)?.ok_or_else(|| {
            let message = format!("the image generation {id} is gone");
            Error::new(ErrorKind::NotFound, message, "build the image again")
        })
    }

    /// The names of all images, sorted.
    pub fn list(&self) -> Result<Vec<String>> {
        let links = entries(&self.folder.join("names"))?;
        let mut names: Vec<String> = links.iter().map(|link| link.replace('+', "/")).collect();
        names.retain(|name| check_name(name).is_ok());
        Ok(names)
    }

    /// Removes the name. Its files go once nothing pins them or has them open.
    pub fn remove(&self, name: &str) -> Result<()> {
        let link = self.name_link(name)?;
        if_present(fs::remove_file(&link))
            .cannot("remove", &link)?
            .ok_or_else(|| no_image(name))?;
        self.collect().map(drop)
    }

    pub(crate) fn find(&self, name: &str) -> Result<Option<Image>> {
        let mut missing = None;
        loop {
            match self.current(name)? {
                Some(id) if missing.as_ref() != Some(&id) => {
                    if let Some(image) = Image::open(&self.generation_folder(&id), &id)? {
                        return Ok(Some(image));
                    }
                    // A rebuild may have replaced it since the name was read.
                    missing = Some(id);
                }
                _ => return Ok(None),
            }
        }
    }

    pub(crate) fn current(&self, name: &str) -> Result<Option<GenerationId>> {
        let link = self.name_link(name)?;
        let target = if_present(fs::read_link(&link)).cannot("read", &link)?;
        Ok(target.and_then(|id| id.to_str()?.parse().ok()))
    }

    pub(crate) fn name_link(&self, name: &str) -> Result<PathBuf> {
        check_name(name)?;
        Ok(self.folder.join("names").join(name.replace('/', "+")))
    }

    pub(crate) fn generation_folder(&self, id: &GenerationId) -> PathBuf {
        self.folder.join("generations").join(id.as_str())
    }

    /// Creates one of the store's own folders.
    pub(crate) fn subfolder(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).cannot("create", &path)?;
        Ok(path)
    }
}

/// The sorted names in a folder, which need not exist.
pub(crate) fn entries(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder)).cannot("read", folder)?.into_iter().flatten() {
        names.extend(entry.cannot("read", folder)?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}

fn check_name(name: &str) -> Result<()> {
    let is_reference = name.contains([':', '/']);
    if name.len() <= if is_reference { 255 } else { 64 }
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-:/".contains(c) || is_reference && c == '@')
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{name:?} is not an image name"),
        "use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit, or a reference such as python:3.13",
    ))
}

fn no_image(name: &str) -> Error {
    let hint = format!(
        "see `sbx image list`, or get it with `sbx image build {name}` or `sbx image pull {name}`"
    );
    Error::new(ErrorKind::NotFound, format!("there is no image {name:?}"), &hint)
}
