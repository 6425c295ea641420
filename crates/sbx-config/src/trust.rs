//! Records of which project files the user approved: one small file for each.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::files::{self, Author};
use crate::{PROJECT_FILE, Result, invalid};

const HEADER: &str = "sbx-trust ";
const VERSION: u32 = 1;

/// What [`Sources::trust`](crate::Sources::trust) approved.
#[derive(Debug, Clone)]
pub struct Approval {
    file: PathBuf,
    requests: Vec<String>,
}

impl Approval {
    /// The real path of the file.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// What the file asks for beyond the user's own settings, one line each.
    pub fn requests(&self) -> &[String] {
        &self.requests
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::with_capacity(64), |mut hex, byte| {
        write!(hex, "{byte:02x}").ok();
        hex
    })
}

/// The real path of the project's file, and the path of its record.
fn locate(dir: &Path, project: &Path) -> Result<(PathBuf, PathBuf)> {
    let real = project.canonicalize().map_err(|cause| files::failed("find", project, &cause))?;
    let file = real.join(PROJECT_FILE);
    let record = dir.join(sha256(file.as_os_str().as_encoded_bytes()));
    Ok((file, record))
}

/// The content hash in `record`. A damaged record holds none, so trust is asked for again.
fn recorded(record: &Path) -> Result<Option<String>> {
    let Some(bytes) = files::read(record, Author::Anyone)? else { return Ok(None) };
    let mut lines = str::from_utf8(&bytes).unwrap_or_default().lines();
    match lines.next().and_then(|line| line.strip_prefix(HEADER)?.parse::<u32>().ok()) {
        Some(VERSION) => Ok(lines.find_map(|line| line.strip_prefix("sha256 ")).map(str::to_owned)),
        Some(version) if version > VERSION => Err(invalid(
            format!(
                "{record:?} has format version {version}, and this sbx reads version {VERSION}"
            ),
            "upgrade sbx, or run `sbx trust --revoke`",
        )),
        _ => Ok(None),
    }
}

pub(crate) fn holds(dir: &Path, project: &Path, bytes: &[u8]) -> Result<bool> {
    Ok(recorded(&locate(dir, project)?.1)?.is_some_and(|hash| hash == sha256(bytes)))
}

pub(crate) fn record(
    dir: &Path,
    project: &Path,
    bytes: &[u8],
    requests: Vec<String>,
) -> Result<Approval> {
    let (file, record) = locate(dir, project)?;
    // A newer version's record is not overwritten.
    recorded(&record)?;
    let text = format!("{HEADER}{VERSION}\nsha256 {}\npath {file:?}\n", sha256(bytes));
    files::replace(&record, text.as_bytes())?;
    Ok(Approval { file, requests })
}

pub(crate) fn revoke(dir: &Path, project: &Path) -> Result<bool> {
    let (_, record) = locate(dir, project)?;
    match std::fs::remove_file(&record) {
        Ok(()) => Ok(true),
        Err(cause) if files::is_absent(&cause) => Ok(false),
        Err(cause) => Err(files::failed("remove", &record, &cause)),
    }
}
