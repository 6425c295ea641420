//! The fixed words that no one host would print all of.

use sbx_changes::Guard;
use sbx_policy::{Engine, ErrorKind, Guarantee};

use crate::shape::pin_text;
use crate::world::World;

#[test]
fn engines_guarantees_and_kinds_keep_their_names() {
    let errors = [
        ErrorKind::Invalid,
        ErrorKind::MissingPath,
        ErrorKind::Forbidden,
        ErrorKind::Unenforceable,
        ErrorKind::EngineUnavailable,
        ErrorKind::Setup,
        ErrorKind::NotFound,
        ErrorKind::NotExecutable,
    ];
    let guards = [Guard::Protected, Guard::Special, Guard::TooDeep];
    let lines = (Engine::ALL.iter().map(|engine| format!(".engine: {engine}\n")))
        .chain(Guarantee::ALL.iter().map(|name| format!(".enforcement.{name}\n")))
        .chain(errors.map(|kind| format!(".error.kind: {}\n", kind.as_str())))
        .chain(guards.map(|guard| format!(".changes[].guard: {}\n", guard.as_str())));
    pin_text("words", &lines.collect::<String>());
}

#[test]
fn a_result_rates_the_nine_guarantees_and_each_limit_that_was_set() {
    let result = World::new().json("run --json --timeout 1m -c :");
    let mut names: Vec<_> = result["enforcement"].as_object().unwrap().keys().cloned().collect();
    names.sort();
    assert_eq!(
        names.join(" "),
        "cleanup environment file_read file_write host_sockets network processes protected_paths syscalls timeout"
    );
}
