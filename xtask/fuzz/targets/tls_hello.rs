//! A TLS hello from the sandbox.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_proxy::fuzzing::tls_hello(bytes);
});
