//! A git pointer or configuration file.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_git::fuzz(bytes);
});
