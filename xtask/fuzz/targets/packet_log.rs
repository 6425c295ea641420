//! The kernel's netlink report of a packet that the sandbox sent.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_proxy::fuzzing::logged_packet(bytes);
});
