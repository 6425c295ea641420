//! A message between init and its owner.
#![no_main]

use sbx_launch::unix::spec::Setup;
use sbx_launch::unix::{Channel, Event, Request};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Channel::decode::<Event>(bytes);
    let _ = Channel::decode::<Request>(bytes);
    let _ = Channel::decode::<Setup>(bytes);
});
