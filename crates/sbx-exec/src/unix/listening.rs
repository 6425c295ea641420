//! Noticing a server that nobody outside can reach.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The kernel picks free ports from here on, for servers that only their own program uses.
const FIRST_EPHEMERAL: u16 = 32768;

/// The sandbox's tables of TCP sockets, and the ports that they showed at the last look.
#[derive(Default)]
pub(super) struct Listeners {
    pub(super) tables: Vec<File>,
    seen: BTreeSet<u16>,
}

impl Listeners {
    /// The fixed ports that are listened on, and were at the last look too.
    pub(super) fn lasting(&mut self) -> Vec<u16> {
        let read = |table: &File| {
            // Those that listen come first.
            let mut start = vec![0; 4096];
            let length = table.read_at(&mut start, 0).unwrap_or_default();
            crate::symptoms::listening_ports(&String::from_utf8_lossy(&start[..length]))
        };
        let now =
            self.tables.iter().flat_map(read).filter(|port| *port < FIRST_EPHEMERAL).collect();
        let before = std::mem::replace(&mut self.seen, now);
        self.seen.intersection(&before).copied().collect()
    }
}
