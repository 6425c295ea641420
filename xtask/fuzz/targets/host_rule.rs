//! A host, or the value of a network flag.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use sbx_policy::egress::{AllowRule, DenyRule, Pin, Publish, Target};

/// A hint prints the value, so it must be safe for a terminal and mean the same when it is pasted.
fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    let Ok(value) = text.parse::<T>() else { return };
    let shown = value.to_string();
    assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()), "{shown:?}");
    assert_eq!(shown.parse().ok(), Some(value));
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    reads_back::<Target>(text);
    reads_back::<AllowRule>(text);
    reads_back::<DenyRule>(text);
    reads_back::<Pin>(text);
    reads_back::<Publish>(text);
});
