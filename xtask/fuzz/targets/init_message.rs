//! A message between init and its owner.
#![no_main]

use sbx_launch::unix::{Event, Request, decode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = decode::<Event>(bytes);
    let _ = decode::<Request>(bytes);
});
