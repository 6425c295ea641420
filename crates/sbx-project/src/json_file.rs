//! Small files in sbx's cache.

use std::fs;
use std::path::Path;

/// Replaces `file` whole, or not at all.
pub(crate) fn save(file: &Path, entry: &impl serde::Serialize) -> std::io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(draft.path(), serde_json::to_vec(entry)?)?;
    Ok(draft.persist(file).map(drop)?)
}
