//! Git's index.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_git::index::staged(bytes);
});
