//! The file that stands for one running command. It says "open" until sbx has checked up on that
//! command, so one that is open and not locked is of an sbx that was killed.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::item::Item;
use crate::entry::LockGuard;
use crate::stored::Escaped;

pub(super) const FOLDER: &str = "windows";
const OPEN: u8 = b'+';
const CLOSED: u8 = b'-';

/// What one command can reach.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Reach {
    pub(super) project: Escaped,
    pub(super) items: Vec<Item>,
}

impl Reach {
    /// Whether the command may have written the host's `file`, which is of `item`.
    pub(super) fn exposes(&self, item: &Item, file: &Path) -> bool {
        let is_new = || {
            self.items.iter().all(|own| own.path != item.path)
                && self.items.iter().any(|own| item.path.starts_with(&own.origin.root))
        };
        self.checks(file) || (item.can_be_new() && is_new())
    }

    /// Whether the command gets the host's own `file`, to be checked afterwards.
    pub(super) fn checks(&self, file: &Path) -> bool {
        self.items.iter().any(|item| item.covers(file) && item.is_exposed())
    }
}

/// An open slot.
#[derive(Debug, Clone)]
pub(super) struct Open {
    pub(super) number: u32,
    pub(super) is_live: bool,
    /// Shared by the commands that reach the same, as most in one project do.
    pub(super) reach: Rc<Reach>,
}

/// A slot that this process holds.
pub(super) struct Slot {
    pub(super) number: u32,
    lock: LockGuard,
}

fn open(store: &Path, number: u32) -> io::Result<File> {
    let path = store.join(FOLDER).join(number.to_string());
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

/// The open slots but `own`, with those of one reach side by side. The caller holds the store's lock.
pub(super) fn others(store: &Path, own: Option<u32>) -> io::Result<Vec<Open>> {
    let (mut found, mut bytes) = (Vec::new(), Vec::new());
    let mut parsed: Vec<(Vec<u8>, Rc<Reach>)> = Vec::new();
    for entry in fs::read_dir(store.join(FOLDER))? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(|name| name.parse().ok());
        let Some(number) = number.filter(|number| Some(*number) != own) else { continue };
        let (mut file, mut mark) = (File::open(entry.path())?, [CLOSED]);
        if file.read(&mut mark)? == 0 || mark != [OPEN] {
            // The first is used again and again, which is cheaper than making a file.
            if number > 0 {
                fs::remove_file(entry.path())?;
            }
            continue;
        }
        bytes.clear();
        file.read_to_end(&mut bytes)?;
        let is_live = matches!(LockGuard(file).0.try_lock_shared(), Err(TryLockError::WouldBlock));
        let reach = match parsed.iter().find(|(line, _)| bytes.starts_with(line)) {
            Some((_, reach)) => reach.clone(),
            None => {
                let line = bytes.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
                let reach = match serde_json::from_slice(line) {
                    Ok(reach) => Rc::<Reach>::new(reach),
                    // Its number must not pass for a free one.
                    Err(_) if is_live => return Err(io::Error::other("another sbx is using it")),
                    Err(_) => continue,
                };
                parsed.push((line.to_vec(), reach.clone()));
                reach
            }
        };
        found.push(Open { number, is_live, reach });
    }
    found.sort_by_key(|open| parsed.iter().position(|(_, reach)| Rc::ptr_eq(reach, &open.reach)));
    Ok(found)
}

/// Closes the slot of an sbx that was killed.
pub(super) fn clear(store: &Path, number: u32) -> io::Result<()> {
    open(store, number)?.write_all_at(&[CLOSED], 0)
}

impl Slot {
    /// Opens the slot `number`, which must be free. The caller holds the store's lock.
    pub(super) fn take(store: &Path, number: u32, reach: &Reach) -> io::Result<Self> {
        let lock = LockGuard(open(store, number)?);
        lock.0.lock()?;
        let mut line = vec![OPEN];
        serde_json::to_writer(&mut line, reach)?;
        line.push(b'\n');
        lock.0.write_all_at(&line, 0)?;
        Ok(Self { number, lock })
    }

    pub(super) fn close(self) -> io::Result<()> {
        self.lock.0.write_all_at(&[CLOSED], 0)
    }
}
