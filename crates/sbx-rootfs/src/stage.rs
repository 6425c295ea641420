//! A build in progress, as each kind of source sees it.

use std::path::Path;

use crate::manifest::Container;
use crate::owners::Owners;
use crate::progress::Progress;
use crate::recipe::Recipe;
use crate::store::ImageStore;

/// Where a staged root came from.
#[derive(Default)]
pub(crate) struct Origin {
    pub(crate) source: String,
    pub(crate) sha256: Option<String>,
    pub(crate) alpine_version: Option<String>,
    pub(crate) owners: Owners,
    pub(crate) container: Option<Container>,
}

/// A build in progress, which is to fill `root` in the folder `stage`.
pub(crate) struct Build<'a> {
    pub(crate) store: &'a ImageStore,
    pub(crate) stage: &'a Path,
    pub(crate) name: &'a str,
    pub(crate) recipe: &'a Recipe,
    pub(crate) progress: &'a mut dyn FnMut(Progress),
}
