//! The engines of Windows, natively or under `cargo xtask wine`. On Linux, the far side of `wsl`.
//!
//! This program is also the command that the tests run and the stand-in for `wsl.exe`, so it has
//! a `main` of its own.

#[cfg(windows)]
mod actor;
#[cfg(windows)]
mod commands;
#[cfg(target_os = "linux")]
mod linux_side;
#[cfg(windows)]
mod scene;
#[cfg(windows)]
mod supervision;
#[cfg(windows)]
mod wsl;

use std::process::ExitCode;

type Case = (&'static str, fn());

/// Lists a file's tests.
#[macro_export]
macro_rules! cases {
    ($($name:ident),+ $(,)?) => {
        pub(crate) const CASES: &[$crate::Case] = &[$((stringify!($name), $name)),+];
    };
}

const FILES: &[&[Case]] = &[
    #[cfg(windows)]
    commands::CASES,
    #[cfg(windows)]
    supervision::CASES,
    #[cfg(windows)]
    wsl::CASES,
    #[cfg(target_os = "linux")]
    linux_side::CASES,
];

fn main() -> ExitCode {
    #[cfg(windows)]
    actor::act_if_asked();
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    let mut code = ExitCode::SUCCESS;
    for (name, case) in FILES.concat().into_iter().filter(|(name, _)| name.contains(&filter)) {
        let thread = std::thread::Builder::new().name(name.into()).spawn(case).expect("a thread");
        let has_passed = thread.join().is_ok();
        println!("test {name} ... {}", if has_passed { "ok" } else { "FAILED" });
        if !has_passed {
            code = ExitCode::FAILURE;
        }
    }
    code
}
