//! A failed command's standard error, from which denials are inferred.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_exec::fuzzing::error_output(bytes);
});
