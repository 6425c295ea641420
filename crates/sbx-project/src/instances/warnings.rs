//! Warnings that may have reached nobody, because no command was waiting for them.
//!
//! ```text
//! RUNTIME/instances/.warnings/NAME.json   left by an instance that has ended, until it is read
//! ```

use std::fs;
use std::path::PathBuf;

use sbx_exec::Error;
use serde::{Deserialize, Serialize};

use super::files::{load, make_private, names_in, save};
use super::registry::{Entry, root};
use crate::context::Context;

const FOLDER: &str = ".warnings";

#[derive(Default, Serialize, Deserialize)]
struct SavedWarnings {
    warnings: Vec<String>,
}

/// Tells the observer the warnings that ended instances have left.
pub fn tell_left_warnings(context: &Context) -> Result<(), Error> {
    let files: Vec<String> = names_in(&root(context).join(FOLDER))?;
    let names = files.iter().filter_map(|file| file.strip_suffix(".json")?.parse().ok());
    names.for_each(|name| Entry::new(context, name).tell_left_warnings());
    Ok(())
}

impl Entry {
    /// Tells and returns the warnings of the running instance. One that does not answer has none.
    pub fn tell_warnings(&self) -> Vec<String> {
        let warnings = self.connect().and_then(|instance| instance.warnings()).unwrap_or_default();
        self.tell(&warnings);
        warnings
    }

    /// Gives the observer each of `warnings`, with the instance's name.
    fn tell(&self, warnings: &[String]) {
        for warning in warnings {
            self.observer.notice(&format!("in the instance {}: {warning}", self.name));
        }
    }

    fn left_file(&self) -> PathBuf {
        self.root.join(FOLDER).join(format!("{}.json", self.name))
    }

    /// Adds to what an earlier instance of this name has left.
    pub(super) fn leave_warnings(&self, warnings: Vec<String>) -> Result<(), Error> {
        if warnings.is_empty() {
            return Ok(());
        }
        make_private(&self.root.join(FOLDER))?;
        let mut left: SavedWarnings = load(&self.left_file()).ok().flatten().unwrap_or_default();
        left.warnings.extend(warnings);
        save(&self.left_file(), &left)
    }

    pub(super) fn tell_left_warnings(&self) {
        match load(&self.left_file()) {
            Ok(None) => return,
            Ok(Some(SavedWarnings { warnings })) => self.tell(&warnings),
            Err(error) => self.tell(&[format!("its warnings are lost: {}", error.message())]),
        }
        let _ = fs::remove_file(self.left_file());
    }
}
