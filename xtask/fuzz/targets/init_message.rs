//! A message between init and its owner.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    use sbx_launch::unix::{Channel, Event, Request};
    let _ = Channel::decode::<Event>(bytes);
    let _ = Channel::decode::<Request>(bytes);
});
