//! What the probe of a sandbox prints, or a stored report.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_project::capabilities::Capabilities::fuzz(bytes);
});
