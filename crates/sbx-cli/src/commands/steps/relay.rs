//! Passing a step's output on, with its name before each line.

use std::io::{BufRead, BufReader, Read, Write};

/// A longer line is broken, so that output without line ends takes bounded memory.
const LONGEST_LINE: u64 = 64 << 10;

/// Copies `from` to its end. Each write is of whole lines, so steps never mix within one.
pub(super) fn lines(from: impl Read, prefix: &str, mut to: impl Write) {
    let mut from = BufReader::with_capacity(LONGEST_LINE as usize, from);
    let mut batch = Vec::new();
    while from.fill_buf().is_ok_and(|waiting| !waiting.is_empty()) {
        batch.extend(prefix.as_bytes());
        let _ = from.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut batch);
        if batch.last() != Some(&b'\n') {
            batch.push(b'\n');
        }
        if !from.buffer().contains(&b'\n') {
            // A reader that has gone, such as `head`, does not fail the step.
            let _ = to.write_all(&batch).and_then(|()| to.flush());
            batch.clear();
        }
    }
}
