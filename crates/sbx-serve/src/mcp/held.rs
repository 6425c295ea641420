//! The changes that a `cow` server holds, as a model is told of them.

use std::path::PathBuf;
use std::sync::Mutex;

use sbx_changes::{Feed, Output, Pending, Review};
use sbx_exec::Error;
use sbx_project::{Context, held};
use serde_json::{Value, json};

use crate::lock::lock;

const MOST_LISTED_CHANGES: usize = 100;
const MAX_DIFF_BYTES: u64 = 16 << 20;

pub(super) struct Held {
    context: Context,
    pending: Pending,
    feed: Mutex<Feed>,
}

impl Held {
    pub(super) fn new(context: &Context, pending: Pending) -> Result<Self, Error> {
        Ok(Self { context: context.clone(), feed: Mutex::new(pending.feed()?), pending })
    }

    /// Adds to a command's result what has changed since the last one.
    pub(super) fn add_changes(&self, document: &mut Value) {
        match lock(&self.feed).take_changes() {
            Ok(changes) => list(&held::outlined(&self.context, changes, false), document),
            // The command has run, and a model would repeat one that seems to have failed.
            Err(error) => {
                let mut warnings = document["warnings"].as_array().cloned().unwrap_or_default();
                warnings.push(format!("the changes cannot be listed: {error}").into());
                document["warnings"] = warnings.into();
            }
        }
    }

    pub(super) fn diff(
        &self,
        paths: &[PathBuf],
        ignored: bool,
        most: Option<u64>,
    ) -> Result<Value, Error> {
        let review = self.pending.review_at(paths)?;
        review.require(paths)?;
        let review = held::outlined(&self.context, review, ignored);
        // Writing to a slice stops at its end.
        let mut text = vec![0; most.unwrap_or(u64::MAX).min(MAX_DIFF_BYTES) as usize];
        let mut room = text.as_mut_slice();
        let is_whole = review.write_diff(&mut room, Output::Exact).is_ok();
        let unused = room.len();
        text.truncate(text.len() - unused);
        let mut document = json!({"diff": String::from_utf8_lossy(&text), "truncated": !is_whole});
        list(&review, &mut document);
        Ok(document)
    }
}

fn list(review: &Review, document: &mut Value) {
    let shown: Vec<_> = review.shown().take(MOST_LISTED_CHANGES).map(held::to_json).collect();
    document["unlisted_changes"] = (review.changes().len() - shown.len()).into();
    document["changes"] = shown.into();
    let mut summaries = review.summaries();
    summaries.truncate(MOST_LISTED_CHANGES);
    if !summaries.is_empty() {
        document["summaries"] = summaries.into();
    }
}
