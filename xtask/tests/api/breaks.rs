//! The pin itself: every edit that could break a caller changes it, and other edits do not.

use std::collections::BTreeSet;
use std::path::Path;

use crate::source::Source;
use crate::surface;

const LIBRARY: &str = r#"
mod inner {
    use sbx_policy::Plan;
    type Result<T> = std::result::Result<T, u8>;

    #[derive(Clone, Default)]
    pub struct Options<'a> { pub open: bool, closed: &'a str }

    impl Options<'_> {
        pub const LIMIT: u32 = 1;
        pub const fn size(&self) -> usize { 0 }
        pub fn with(mut self, plan: &Plan) -> Result<Self> { todo!() }
        #[doc(hidden)]
        pub fn for_siblings(&self) {}
        pub(crate) fn private(&self) {}
    }

    impl std::str::FromStr for Options<'_> { type Err = String; }

    #[derive(PartialOrd)]
    #[non_exhaustive]
    pub enum Level { Low, High(i16), Named { name: String } }
}

mod platform {
    impl crate::Options<'_> { pub fn start(&self) {} }
}

pub mod other {
    pub struct Options;
    pub trait Files: Send { fn read(&self); fn list(&self) {} }
}

pub use inner::{Level, Options};
pub use sbx_policy::Engine;
"#;

fn pinned_after(old: &str, new: &str) -> BTreeSet<String> {
    assert!(LIBRARY.contains(old), "{old}");
    surface::of(&Source::parse(&LIBRARY.replacen(old, new, 1), Path::new("")))
}

#[test]
fn a_break_removes_a_line() {
    let before = pinned_after("", "");
    for (old, new) in [
        ("-> usize", "-> u64"),
        ("size(&self)", "size(&mut self)"),
        ("pub const fn", "pub fn"),
        ("pub const fn", "#[doc(hidden)] pub const fn"),
        ("pub const fn", "#[cfg(feature = \"extra\")] pub const fn"),
        ("LIMIT: u32", "LIMIT: u64"),
        ("sbx_policy::Plan", "sbx_argv::Plan"),
        ("Result<T, u8>", "Result<T, u16>"),
        ("Clone, Default", "Default"),
        ("impl std::str::FromStr for Options<'_> { type Err = String; }", ""),
        ("type Err = String", "type Err = ()"),
        ("pub open", "open"),
        ("Options<'a>", "Options<'a, T>"),
        ("pub struct Options;", "pub struct Options(u8);"),
        ("Low, ", ""),
        ("High(i16)", "High(i32)"),
        ("Low, High(i16)", "High(i16), Low"),
        ("name: String }", "name: String, more: u8 }"),
        ("Named {", "#[non_exhaustive] Named {"),
        ("Files: Send", "Files: Send + Sync"),
        ("fn list(&self) {}", "fn list(&self);"),
        ("mod platform", "#[cfg(unix)] mod platform"),
        ("pub mod other", "pub mod renamed"),
        ("{Level, Options}", "{Level as Grade, Options}"),
        ("{Level, Options}", "{Options}"),
        ("pub use sbx_policy::Engine;", ""),
    ] {
        assert!(!pinned_after(old, new).is_superset(&before), "{old} to {new}");
    }
}

#[test]
fn a_new_duty_for_implementers_shows() {
    let after = pinned_after("fn read(&self);", "fn read(&self); fn write(&self);");
    assert!(after.contains("other::Files: required fn write(&self)"), "{after:#?}");
}

#[test]
fn what_no_caller_sees_changes_nothing() {
    let before = pinned_after("", "");
    for (old, new) in [
        ("for_siblings(&self)", "renamed(self)"),
        ("private(&self)", "renamed(self)"),
        ("closed: &'a str", "renamed: &'a [u8]"),
        ("mut self", "self"),
        ("Clone, Default", "Default, Clone"),
        ("mod platform", "mod renamed"),
    ] {
        assert_eq!(pinned_after(old, new), before, "{old} to {new}");
    }
}
