//! Removing the stores that nobody uses.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use crate::Store;
use crate::store::{DAY, age};

const DAYS_UNUSED: u32 = 30;

/// Removes the stores in `all` that are long unused or whose project has gone. It looks once a day.
pub fn expire(all: &Path) {
    let marker = all.join("swept");
    if marker.metadata().is_ok_and(|found| age(&found) < DAY)
        || File::create(marker).and_then(|file| file.set_modified(SystemTime::now())).is_err()
    {
        return;
    }
    for store in Store::all(all) {
        let days = if store.project().exists() { DAYS_UNUSED } else { 2 };
        if store.unused_for() > DAY * days {
            let _ = store.clear();
        }
    }
}
