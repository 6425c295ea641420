//! A DNS query from the sandbox.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_proxy::fuzzing::dns_query(bytes);
});
