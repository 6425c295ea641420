//! Telling, time after time, what a live run has changed.

use sbx_policy::Error;

use crate::baseline::{Baseline, Moment};
use crate::pending::Pending;
use crate::review::Review;
use crate::scope::Scope;
use crate::watch::Watch;

/// The changes of a live run, each given once.
#[derive(Debug)]
pub struct Feed {
    pending: Pending,
    watch: Option<Watch>,
    told: Moment,
}

impl Pending {
    /// A feed of what is written from now on. A run must have begun.
    pub fn feed(&self) -> Result<Feed, Error> {
        let _lock = self.entry.lock()?;
        let watch = Watch::new(&self.entry.trees.upper);
        self.entry.rescan(&Scope::default())?;
        Ok(Feed { pending: self.clone(), watch, told: Moment::now() })
    }
}

impl Feed {
    /// What was written since the last call.
    pub fn take_changes(&mut self) -> Result<Review, Error> {
        let Pending { entry, protected } = &self.pending;
        let _lock = entry.lock()?;
        if self.watch.as_mut().is_some_and(|watch| !watch.has_events()) {
            return Ok(Review::new(entry, protected, &[], &Baseline::default()));
        }
        // The events are spent, so after a failure every call must look.
        let scanned = entry.rescan_after(&Scope::default(), self.told);
        let (mut rows, baseline) = scanned.inspect_err(|_| self.watch = None)?;
        rows.retain(|row| baseline.noted(&row.path) > self.told);
        self.told = Moment::now();
        Ok(Review::new(entry, protected, &rows, &baseline))
    }
}
