//! A call to an instance, or its reply.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_exec::fuzzing::instance_message(bytes);
});
