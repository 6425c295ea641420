//! Scanning a part of the layer, with the baseline brought up to date.

use std::cell::LazyCell;
use std::io;

use sbx_policy::Error;

use crate::baseline::{self, Baseline, Doubt, Moment, Runs};
use crate::entry::{Entry, SINCE};
use crate::row::Row;
use crate::scan::scan;
use crate::scope::Scope;
use crate::table::Table;
use crate::text::Context;
use crate::{follower, stale, stored};

impl Entry {
    /// The rows of `scope`, and of all that runs have written since the baseline was updated.
    pub(crate) fn rescan(&self, scope: &Scope) -> Result<(Vec<Row>, Baseline), Error> {
        self.rescan_after(scope, Moment::NEVER)
    }

    /// As [`rescan`](Self::rescan), also of what a live run wrote that was noted `after` a moment.
    pub(crate) fn rescan_after(
        &self,
        scope: &Scope,
        after: Moment,
    ) -> Result<(Vec<Row>, Baseline), Error> {
        // Asked first: a run that dies during the scan may have written behind it.
        let (since, live) = (self.since()?, self.is_live()?);
        let (scope, mut baseline) = self.load(scope, since.map(|_| after))?;
        let replaced = LazyCell::new(|| follower::replaced(&self.dir));
        let rows = scan(&self.trees, &scope, &baseline, since, &|path| replaced.contains(path))?;
        if baseline.doubt.is_some() {
            baseline.update(&self.trees.project, &rows, Runs::None);
        } else if since.is_some() {
            baseline.update(
                &self.trees.project,
                &rows,
                if live { Runs::Live } else { Runs::Ended },
            );
            if baseline.save(&self.dir)? && !live {
                stored::remove(&self.dir.join(SINCE))?;
            }
        }
        Ok((rows, baseline))
    }

    /// The records of `scope`, which is widened by the stale paths if there can be any.
    fn load(&self, scope: &Scope, after: Option<Moment>) -> Result<(Scope, Baseline), Error> {
        let doubted = |doubt| Ok((Scope::whole(), Baseline::doubted(doubt)));
        let table = match Table::open(&self.dir)? {
            _ if self.is_for_another_folder() => return doubted(Doubt::OtherFolder),
            None => return doubted(Doubt::Damaged),
            Some(table) => table,
        };
        let load = || -> io::Result<_> {
            let stale = match after.filter(|_| !scope.is_whole()) {
                Some(after) => stale::paths(&self.trees.upper, &table, after)?,
                None => Vec::new(),
            };
            let scope = scope.tops().iter().cloned().chain(stale).collect();
            Baseline::load(&table, &scope).map(|baseline| (scope, baseline))
        };
        match load() {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => doubted(Doubt::Damaged),
            loaded => loaded.at("read", &self.dir),
        }
    }

    /// Takes out of the baseline what has left the layer in `scope`.
    pub(crate) fn trim_baseline(&self, scope: &Scope) -> Result<(), Error> {
        let (rows, mut baseline) = self.rescan(scope)?;
        baseline.update(&self.trees.project, &rows, Runs::None);
        baseline.save(&self.dir).map(drop)
    }

    /// Whether the layer holds any change. Only a "no" takes a scan of all of it.
    pub(crate) fn has_changes(&self) -> Result<bool, Error> {
        let has = |scope| self.rescan(&scope).map(|(rows, _)| rows.iter().any(Row::is_changed));
        let likely =
            Table::open(&self.dir)?.and_then(|table| baseline::likely_change(&table).ok()?);
        Ok(has(likely.into_iter().collect())? || has(Scope::whole())?)
    }
}
