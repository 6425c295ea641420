//! The methods on files. A path is one inside the sandbox, and a relative one starts where commands do.

use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::stat::SFlag;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::bytes::Bytes;
use super::call::Call;
use super::client::SandboxId;
use super::fault::Fault;
use super::file_tool::{Inside, MAX_MIB, Operation};
use super::sandboxes::{Method, Sandboxes};
use crate::lock::lock;

/// A file, folder or link.
#[derive(Serialize, JsonSchema)]
pub(super) struct FileInfo {
    /// Bytes that are not UTF-8 are replaced.
    name: String,
    #[schemars(extend("enum" = ["file", "directory", "symlink", "other"]))]
    kind: &'static str,
    /// In bytes.
    size: u64,
    /// Its permission bits.
    mode: u32,
    /// In seconds since 1970.
    modified: i64,
}

impl FileInfo {
    /// Reads an entry as the tool prints it.
    fn parse(entry: &str) -> Option<Self> {
        let [mode, size, modified, name] = *entry.splitn(4, ' ').collect::<Vec<_>>() else {
            return None;
        };
        let mode = u32::from_str_radix(mode, 16).ok()?;
        let kind = match SFlag::from_bits_truncate(mode as _) & SFlag::S_IFMT {
            SFlag::S_IFREG => "file",
            SFlag::S_IFDIR => "directory",
            SFlag::S_IFLNK => "symlink",
            _ => "other",
        };
        let (size, modified) = (size.parse().ok()?, modified.parse().ok()?);
        Some(Self { name: name.into(), kind, size, mode: mode & 0o7777, modified })
    }
}

fn entries(output: &[u8], path: &str) -> Result<Vec<FileInfo>, Fault> {
    let text = String::from_utf8_lossy(output);
    let all: Option<_> = text.split_terminator('\0').map(FileInfo::parse).collect();
    all.ok_or_else(|| Fault::file(Errno::EIO, path))
}

fn perform(
    (sandboxes, call): (&Sandboxes, &Arc<Call>),
    sandbox: SandboxId,
    operation: Operation<'_>,
) -> Result<Vec<u8>, Fault> {
    Inside::new(&*sandboxes.get(sandbox)?, call)?.perform(operation)
}

/// Reads a piece of a regular file. It is only shorter than `size` at the end of the file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadFile {
    sandbox: SandboxId,
    path: String,
    offset: Option<u64>,
    /// At most 64 MiB.
    size: u64,
    /// Send the bytes as the answer's attachment, and leave its result empty.
    attach: Option<bool>,
    user: Option<String>,
}

impl Method for ReadFile {
    type Output = Bytes;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<Bytes, Fault> {
        if self.size > MAX_MIB << 20 {
            let limit = format_args!("{MAX_MIB} MiB");
            return Err(Fault::over_limit("the size", limit, "read the file in pieces"));
        }
        let (offset, size) = (self.offset.unwrap_or(0).to_string(), self.size.to_string());
        let rest = &[&*offset, &*size];
        let Self { sandbox, path, user, .. } = &self;
        let operation =
            Operation { verb: "read", path, user: user.as_deref(), rest, ..<_>::default() };
        let mut piece = perform((sandboxes, call), *sandbox, operation)?;
        *lock(&call.attached) = (self.attach == Some(true)).then(|| std::mem::take(&mut piece));
        Ok(Bytes(piece))
    }
}

/// Writes a regular file in place, and makes the folders above it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteFile {
    sandbox: SandboxId,
    path: String,
    /// Without it, the request's attachment is written.
    data: Option<Bytes>,
    /// Add to the end.
    append: Option<bool>,
    /// The permission bits to give it.
    mode: Option<u16>,
    user: Option<String>,
}

impl Method for WriteFile {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<(), Fault> {
        let verb = if self.append == Some(true) { "append" } else { "write" };
        let mode = self.mode.map(|mode| format!("{:o}", mode & 0o7777));
        let (mode, input) =
            (mode.as_deref(), self.data.as_ref().map_or(&call.received, |data| &data.0));
        let Self { sandbox, path, user, .. } = &self;
        let operation = Operation {
            verb,
            path,
            user: user.as_deref(),
            rest: mode.as_slice(),
            input,
            ..<_>::default()
        };
        perform((sandboxes, call), *sandbox, operation).map(drop)
    }
}

/// Describes what a path leads to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stat {
    sandbox: SandboxId,
    path: String,
    user: Option<String>,
}

impl Method for Stat {
    type Output = FileInfo;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<FileInfo, Fault> {
        let Self { sandbox, path, user, .. } = &self;
        let operation = Operation { verb: "stat", path, user: user.as_deref(), ..<_>::default() };
        let found = entries(&perform((sandboxes, call), *sandbox, operation)?, path)?.pop();
        let name = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().into();
        found.map(|found| FileInfo { name, ..found }).ok_or_else(|| Fault::file(Errno::EIO, path))
    }
}

/// Lists a folder by name, and follows no link in it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFolder {
    sandbox: SandboxId,
    path: String,
    user: Option<String>,
}

impl Method for ListFolder {
    type Output = Vec<FileInfo>;

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<Vec<FileInfo>, Fault> {
        let Self { sandbox, path, user, .. } = &self;
        let operation = Operation { verb: "list", path, user: user.as_deref(), ..<_>::default() };
        let mut all = entries(&perform((sandboxes, call), *sandbox, operation)?, path)?;
        all.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(all)
    }
}

/// Makes a folder and those above it, unless they are there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MakeFolder {
    sandbox: SandboxId,
    path: String,
    user: Option<String>,
}

impl Method for MakeFolder {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<(), Fault> {
        let Self { sandbox, path, user, .. } = &self;
        let operation = Operation { verb: "mkdir", path, user: user.as_deref(), ..<_>::default() };
        perform((sandboxes, call), *sandbox, operation).map(drop)
    }
}

/// Removes a file, a link or an empty folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Remove {
    sandbox: SandboxId,
    path: String,
    /// Remove a folder with all that is in it.
    recursive: Option<bool>,
    user: Option<String>,
}

impl Method for Remove {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<(), Fault> {
        let verb = if self.recursive == Some(true) { "remove-tree" } else { "remove" };
        let Self { sandbox, path, user, .. } = &self;
        let operation = Operation { verb, path, user: user.as_deref(), ..<_>::default() };
        perform((sandboxes, call), *sandbox, operation).map(drop)
    }
}

/// Moves a file or folder, and replaces what has the new path.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rename {
    sandbox: SandboxId,
    path: String,
    to: String,
    user: Option<String>,
}

impl Method for Rename {
    type Output = ();

    fn perform(self, sandboxes: &Sandboxes, call: &Arc<Call>) -> Result<(), Fault> {
        let rest = &[&*self.to];
        let Self { sandbox, path, user, .. } = &self;
        let operation =
            Operation { verb: "rename", path, user: user.as_deref(), rest, ..<_>::default() };
        let moved = match perform((sandboxes, call), *sandbox, operation) {
            // `mv` copies where the kernel cannot rename.
            Err(fault) if fault.is(Errno::EXDEV) => {
                perform((sandboxes, call), *sandbox, Operation { uses_shell: true, ..operation })
            }
            moved => moved,
        };
        moved.map(drop)
    }
}
