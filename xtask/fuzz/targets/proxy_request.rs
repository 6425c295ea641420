//! A request to the HTTP and SOCKS5 proxy, or the answer of the host's proxy.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    sbx_proxy::fuzzing::socks_message(bytes);
    sbx_proxy::fuzzing::http_request(bytes);
    sbx_proxy::fuzzing::http_response(bytes);
    sbx_proxy::fuzzing::chunked_body(bytes);
});
