//! Keeping the head and tail of a stream of any length in bounded memory.

use std::collections::VecDeque;

pub(crate) const DEFAULT_LIMIT: u64 = 1 << 20;

#[derive(Debug)]
pub(crate) struct Capture {
    limit: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Capture {
    pub(crate) fn new(limit: u64) -> Self {
        Self {
            limit: limit.try_into().unwrap_or(usize::MAX),
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, rest) = bytes.split_at(bytes.len().min(self.limit / 2 - self.head.len()));
        self.head.extend(head);
        let room = self.limit - self.limit / 2;
        let rest = &rest[rest.len().saturating_sub(room)..];
        self.tail.drain(..(self.tail.len() + rest.len()).saturating_sub(room));
        self.tail.extend(rest);
    }

    /// What was kept, never more than the limit, and whether anything was left out.
    pub(crate) fn finish(mut self) -> (Vec<u8>, bool) {
        let mut tail = &*self.tail.make_contiguous();
        if self.total <= self.limit as u64 {
            return ([&self.head, tail].concat(), false);
        }
        let marker =
            |kept: usize| format!("\n[... {} bytes left out ...]\n", self.total - kept as u64);
        let room = Some(marker(0).len()).filter(|room| room * 4 <= self.limit);
        let mut head = &self.head[..self.head.len() - room.unwrap_or(0).div_ceil(2)];
        tail = &tail[room.unwrap_or(0) / 2..];
        // Cutting a character in two would make text look like binary.
        if let Err(cut) = std::str::from_utf8(head)
            && cut.error_len().is_none()
        {
            head = &head[..cut.valid_up_to()];
        }
        tail = &tail[tail.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count()..];
        let marker = room.map(|_| marker(head.len() + tail.len())).unwrap_or_default();
        ([head, marker.as_bytes(), tail].concat(), true)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn text_keeps_its_ends_within_the_limit(pieces in vec("[aé€😀]{0,60}", 0..8), limit in 1usize..400) {
            let mut capture = Capture::new(limit as u64);
            pieces.iter().for_each(|piece| capture.push(piece.as_bytes()));
            let (kept, truncated) = capture.finish();
            let (whole, kept) = (pieces.concat(), String::from_utf8(kept).unwrap());

            prop_assert!(kept.len() <= limit);
            prop_assert_eq!(truncated, whole.len() > limit);
            if !truncated {
                prop_assert_eq!(kept, whole);
            } else if let [head, marker, tail] = kept.split('\n').collect::<Vec<_>>()[..] {
                prop_assert!(whole.starts_with(head) && whole.ends_with(tail) && !tail.is_empty());
                prop_assert_eq!(marker, format!("[... {} bytes left out ...]", whole.len() - head.len() - tail.len()));
            }
        }
    }
}
