//! Making `python3 -m venv` work where the system's Python has pip but no ensurepip.

use std::path::Path;

use crate::Tool;

/// Where [`toolchains`](crate::toolchains) puts a module that stands in front of Python's `venv`,
/// relative to the home directory, on hosts whose Python lacks `ensurepip`.
///
/// It takes effect when its folder is on `PYTHONPATH`. The user's site-packages are no place for
/// it, since they may be the host's own.
pub const VENV_MODULE: &str = ".sbx/python/venv.py";

/// The module, if the system's Python needs it. A complete Python costs two system calls.
pub(crate) fn venv_module(home: &Path) -> Option<Tool> {
    let program = Path::new("/usr/bin/python3").read_link().ok()?;
    let version = program.file_name()?.to_str().filter(|name| name.starts_with("python3."))?;
    if Path::new(&format!("/usr/lib/{version}/ensurepip/__main__.py")).exists() {
        return None;
    }
    let pips = [
        "/usr/lib/python3/dist-packages/pip".into(),
        format!("/usr/local/lib/{version}/dist-packages/pip").into(),
        home.join(format!(".local/lib/{version}/site-packages/pip")),
    ];
    let has_pip = pips.iter().any(|pip| pip.join("__main__.py").exists());
    has_pip.then(|| Tool::Config(home.join(VENV_MODULE), include_bytes!("python/venv.py").into()))
}
