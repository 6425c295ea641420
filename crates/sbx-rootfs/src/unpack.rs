//! Unpacks a tarball so that no entry can touch anything outside the root.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tar::{Archive, Entry, EntryType, Header};

use crate::archive::{self, Metered};
use crate::error::{Context, Error, ErrorKind, Result, if_present};
use crate::owners::{Owner, Owners};
use crate::prepare::{file_mode, folder_mode};
use crate::resolve::{Outside, resolve};

/// Room for one entry's headers, long names and attributes.
const HEADER_ALLOWANCE: u64 = 4 << 20;
/// Counted for each entry, so that empty ones are bounded too.
const BLOCK: u64 = 512;
/// The size of a header's own name fields.
const SHORT_NAME_SIZE: usize = 100;
/// The kernel's own limit.
const MAX_NAME_BYTES: usize = 4096;
/// Finding an entry's place takes time with the square of its depth.
const MAX_DEPTH: usize = 256;

/// What a tarball holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    Root,
    /// As Docker reads one: an absolute name or link starts at the root.
    #[cfg_attr(not(feature = "oci"), allow(dead_code))]
    Layer,
}

/// How many bytes may be unpacked, over any number of tarballs.
pub(crate) struct Budget {
    limit: u64,
    spent: u64,
}

impl Budget {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, spent: 0 }
    }

    fn spend(&mut self, bytes: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit { Err(Error::too_large(self.limit)) } else { Ok(()) }
    }
}

/// Fills the new folder `root` from `tarball`.
pub(crate) fn unpack_root(tarball: &Path, root: &Path, max_size: u64) -> Result<Owners> {
    unpack(&mut archive::open(tarball)?, root, Contents::Root, &mut Budget::new(max_size))
}

/// Unpacks a plain tarball of up to `max_size` bytes into the new folder `folder`, which nothing else
/// may write to. It can touch nothing outside. Owners, set-id bits, devices and pipes are left out.
pub fn unpack_tarball(
    mut tarball: impl Read,
    folder: &Path,
    max_size: u64,
) -> std::result::Result<(), Error> {
    unpack(&mut tarball, folder, Contents::Root, &mut Budget::new(max_size)).map(drop)
}

/// Fills the new folder `root` from all of `stream`. Devices and pipes are skipped.
pub(crate) fn unpack(
    stream: &mut dyn Read,
    root: &Path,
    contents: Contents,
    budget: &mut Budget,
) -> Result<Owners> {
    fs::create_dir(root).cannot("create", root)?;
    let mut unpacker = Unpacker {
        root,
        contents,
        folder_modes: BTreeMap::new(),
        owners: Owners::default(),
        packer: None,
        buffer: vec![0; 64 << 10],
    };

    // Some builders leave a layer's end unpadded. Its digest shows whether it is whole.
    let padding = if contents == Contents::Layer { 3 * BLOCK } else { 0 };
    let mut stream = stream.chain(io::repeat(0).take(padding));
    let allowance = Cell::new(HEADER_ALLOWANCE);
    let mut archive = Archive::new(Metered { stream: &mut stream, allowance: &allowance });
    for entry in archive.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        budget.spend(entry.size().saturating_add(BLOCK))?;
        allowance.set(entry.size().saturating_add(HEADER_ALLOWANCE));
        unpacker.add(&mut entry)?;
        allowance.set(HEADER_ALLOWANCE);
    }
    // gzip's own checksum comes after tar's last block.
    io::copy(&mut stream.take(budget.limit), &mut io::sink()).map_err(damaged)?;

    // Last, since a read-only folder could not have been filled.
    for (folder, mode) in unpacker.folder_modes {
        fs::set_permissions(&folder, Permissions::from_mode(mode)).cannot("set up", &folder)?;
    }
    Ok(unpacker.owners)
}

struct Unpacker<'a> {
    root: &'a Path,
    contents: Contents,
    /// Nothing ever replaces a folder, so these paths stay free of links.
    folder_modes: BTreeMap<PathBuf, u32>,
    owners: Owners,
    /// The owner of the first entry of a root.
    packer: Option<Owner>,
    buffer: Vec<u8>,
}

impl Unpacker<'_> {
    fn add(&mut self, entry: &mut Entry<impl Read>) -> Result<()> {
        let kind = entry.header().entry_type();
        // A global header and a volume label describe the archive; their names are not paths.
        if kind.is_pax_global_extensions() || kind.as_byte() == b'V' {
            return Ok(());
        }
        let name = entry.path().map_err(damaged)?.into_owned();
        check_pax_records(entry, &name)?;
        let path = self.locate(&name).map_err(|how| refused(&name, &format!("has {how}")))?;
        let mode = entry.header().mode().map_err(damaged)?;
        let existing = if_present(path.symlink_metadata()).cannot("unpack", &name)?;
        let is_folder = existing.as_ref().is_some_and(|existing| existing.is_dir());

        // Before ustar, a folder was a file whose name ends in a slash.
        if kind.is_dir() || (kind.is_file() && entry.path_bytes().ends_with(b"/")) {
            if existing.is_some() && !is_folder {
                fs::remove_file(&path).cannot("unpack", &name)?;
            }
            self.create_folders(&path).cannot("unpack", &name)?;
            self.note_owner(entry.header(), &path, folder_mode(mode));
            self.folder_modes.insert(path, folder_mode(mode));
            return Ok(());
        }
        if is_folder {
            return Err(refused(&name, "would replace a folder"));
        }

        let target = entry.link_name().map_err(damaged)?.unwrap_or_default().into_owned();
        let original = kind.is_hard_link().then(|| self.locate(&target)).transpose();
        let original = original.map_err(|how| {
            refused(&name, &format!("is a hard link to {}, with {how}", shortened(&target)))
        })?;
        if original.as_ref() == Some(&path) {
            return Ok(());
        }
        self.create_folders(path.parent().unwrap_or(self.root)).cannot("unpack", &name)?;
        if existing.is_some() {
            fs::remove_file(&path).cannot("unpack", &name)?;
        }
        self.note_owner(entry.header(), &path, file_mode(mode));
        match (kind, original) {
            (_, Some(original)) if original.symlink_metadata().is_err() => {
                Err(refused(&name, &format!("is a hard link to {target:?}, which is missing")))
            }
            (_, Some(original)) => fs::hard_link(original, &path).cannot("unpack", &name),
            (EntryType::Symlink, _) => symlink(target, &path).cannot("unpack", &name),
            (EntryType::Char | EntryType::Block | EntryType::Fifo, _) => Ok(()),
            _ => self.write_file(entry, &path, mode),
        }
    }

    fn note_owner(&mut self, header: &Header, path: &Path, stored_mode: u32) {
        let (uid, gid) = (header.uid().unwrap_or_default(), header.gid().unwrap_or_default());
        let mut owner = Owner { uid, gid, mode: header.mode().unwrap_or(stored_mode) };
        if self.contents == Contents::Root {
            owner = owner.packed_by(*self.packer.get_or_insert(owner));
        }
        self.owners.note(path.strip_prefix(self.root).unwrap_or(path), owner, stored_mode);
    }

    /// Where `name` goes on the host. Its last component is not followed.
    fn locate(&self, name: &Path) -> std::result::Result<PathBuf, &'static str> {
        if name.as_os_str().len() > MAX_NAME_BYTES || name.iter().nth(MAX_DEPTH).is_some() {
            return Err("a name past the limit of 4,096 bytes or 256 levels");
        }
        let outside =
            if self.contents == Contents::Root { Outside::Refuse } else { Outside::Clamp };
        if name.has_root() && outside == Outside::Refuse {
            return Err("an absolute name, which leaves the root");
        }
        if name.components().any(|step| step == Component::ParentDir) {
            return Err("\"..\" in its name, which leaves the root");
        }
        let (Some(parent), Some(last)) = (name.parent(), name.file_name()) else {
            return Ok(self.root.to_owned());
        };
        let parent = resolve(self.root, parent, outside);
        Ok(parent.ok_or("a symlink in its path that loops or leaves the root")?.join(last))
    }

    /// Folders that the archive does not list get 0755, whatever the umask.
    fn create_folders(&mut self, path: &Path) -> io::Result<()> {
        for missing in path.ancestors().take_while(|folder| !folder.exists()) {
            self.folder_modes.insert(missing.to_owned(), 0o755);
        }
        fs::create_dir_all(path)
    }

    fn write_file(&mut self, entry: &mut Entry<impl Read>, path: &Path, mode: u32) -> Result<()> {
        let mut file = File::create_new(path).cannot("create", path)?;
        loop {
            match entry.read(&mut self.buffer).map_err(damaged)? {
                0 => break,
                count => file.write_all(&self.buffer[..count]).cannot("write", path)?,
            }
        }
        // Python trusts its compiled files only while their sources keep their times.
        let seconds = entry.header().mtime().unwrap_or_default();
        let time = UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).unwrap_or(UNIX_EPOCH);
        file.set_modified(time).cannot("set up", path)?;
        file.set_permissions(Permissions::from_mode(file_mode(mode))).cannot("set up", path)
    }
}

/// Refuses the two pax forms that the tar crate would misread in silence.
fn check_pax_records(entry: &mut Entry<impl Read>, name: &Path) -> Result<()> {
    let is_full = |field: &[u8]| field.len() == SHORT_NAME_SIZE;
    let may_be_cut =
        is_full(&entry.path_bytes()) || entry.link_name_bytes().is_some_and(|link| is_full(&link));
    for record in entry.pax_extensions().map_err(damaged)?.into_iter().flatten() {
        match record {
            // Its map of holes would pass for content.
            Ok(record) if record.key_bytes().starts_with(b"GNU.sparse.") => {
                return Err(refused(name, "is a sparse file in pax form, which is not supported"));
            }
            // A record with a newline is dropped, leaving the header's shortened name.
            Err(_) if may_be_cut => {
                return Err(refused(name, "has a long name in a pax form that is not supported"));
            }
            _ => {}
        }
    }
    Ok(())
}

fn damaged(error: io::Error) -> Error {
    // The cause may quote the archive's bytes.
    let cause: String = error.to_string().chars().filter(|c| !c.is_control()).take(80).collect();
    Error::new(
        ErrorKind::Archive,
        format!("the archive is damaged or is not a tarball: {cause}"),
        "fetch or pack it again",
    )
}

fn shortened(name: &Path) -> String {
    let quoted = format!("{name:?}");
    quoted
        .char_indices()
        .nth(200)
        .map_or(quoted.clone(), |(end, _)| format!("{}...", &quoted[..end]))
}

fn refused(name: &Path, problem: &str) -> Error {
    Error::new(
        ErrorKind::Archive,
        format!("the archive's entry {} {problem}", shortened(name)),
        "if you trust its source, pack it again with `tar --format=gnu -C ROOT -czf FILE .`",
    )
}
