//! The crate as its callers use it, on real files in scratch folders.
#![cfg(unix)]

mod editing;
mod layers;
mod mistakes;
mod properties;
mod secrets;
mod steps;
mod trust;
#[cfg(feature = "yaml")]
mod visor;

use std::fs;
use std::path::{Path, PathBuf};

use sbx_config::{Config, Error, Selection, Sources};

const EVERY_KEY: &str = include_str!("../../../../fixtures/formats/config-v1.toml");

/// A project, a home directory and sbx's own folder.
struct Scratch {
    root: PathBuf,
    _guard: tempfile::TempDir,
}

impl Scratch {
    fn new() -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap();
        for name in ["project", "home", "sbx"] {
            fs::create_dir(root.join(name)).unwrap();
        }
        Self { root, _guard: guard }
    }

    fn with(user: &str, project: &str) -> Self {
        let scratch = Self::new();
        scratch.write("sbx/config.toml", user);
        scratch.write("project/sbx.toml", project);
        scratch
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    fn sources(&self) -> Sources {
        Sources::new(self.path("project"))
            .home(self.path("home"))
            .user_file(self.path("sbx/config.toml"))
            .trust_dir(self.path("sbx/trust"))
            .project_file()
    }

    /// Loads `bytes` as the trusted file `name` in the project.
    fn load(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<Config, Error> {
        self.sources().config_file(self.write(&format!("project/{name}"), bytes)).load()
    }

    fn short(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.root.display()), "")
    }

    fn values(&self, selection: &Selection<'_>, key: &str) -> Vec<String> {
        selection.get(key).unwrap().iter().map(|shown| self.short(&shown.value)).collect()
    }

    fn refusal(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        self.short(&self.load(name, bytes).unwrap_err().to_string())
    }
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

/// The ways in which editors save one text.
fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    vec![
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        marked.into(),
    ]
}

/// Everything that a configuration says, with origins.
fn everything(config: &Config) -> String {
    let names = [None].into_iter().chain(config.sandboxes().into_iter().map(Some));
    let mut all = String::new();
    let mut add = |selection: Selection<'_>| {
        let policy = selection.preview();
        all += &format!("{:?} {policy:?}\n", selection.show());
    };
    names.for_each(|name| add(config.select(name).unwrap()));
    let steps = config.steps(&[]).unwrap();
    steps.iter().for_each(|step| add(config.select_step(step, None).unwrap()));
    format!("{all}{steps:?}")
}
