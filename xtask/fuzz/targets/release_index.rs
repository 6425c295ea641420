//! Alpine's release index.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_rootfs::fuzz_release_index(bytes);
});
