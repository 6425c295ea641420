//! Tasks for working on sbx, run as `cargo xtask TASK`.

#[cfg(target_os = "linux")]
mod bench;
mod cross;
#[cfg(target_os = "linux")]
mod dist;
#[cfg(target_os = "linux")]
mod installs;
#[cfg(target_os = "linux")]
mod kernels;
#[cfg(target_os = "linux")]
mod nginx;
#[cfg(target_os = "linux")]
mod scratch;
#[cfg(target_os = "linux")]
mod soak;
mod wine;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure every speed target, in a release build and as an ordinary user
    #[cfg(target_os = "linux")]
    Bench(bench::Bench),
    /// Run many sandboxes at once, kill some, and check that nothing is left
    #[cfg(target_os = "linux")]
    Soak(soak::Soak),
    /// Build an archive and a .deb with a static binary, man pages and completions
    #[cfg(target_os = "linux")]
    Dist,
    /// Install sbx outside the checkout in each way, and do real work with it
    #[cfg(target_os = "linux")]
    Installs(installs::Installs),
    /// Run the tests on Debian's kernels, in guests under QEMU
    #[cfg(target_os = "linux")]
    Kernels(kernels::Kernels),
    /// Run clippy for macOS, Windows and 64-bit Arm Linux
    Cross,
    /// Run the Windows tests under Wine, or those with FILTER in their names
    Wine { filter: Option<std::ffi::OsString> },
    /// Build the Alpine golden image; the arguments are those of `sbx image build`
    GoldenImage {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<std::ffi::OsString>,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        #[cfg(target_os = "linux")]
        Task::Bench(bench) => bench.run(),
        #[cfg(target_os = "linux")]
        Task::Soak(soak) => soak.run(),
        #[cfg(target_os = "linux")]
        Task::Dist => dist::run(),
        #[cfg(target_os = "linux")]
        Task::Installs(installs) => installs.run(),
        #[cfg(target_os = "linux")]
        Task::Kernels(kernels) => kernels.run(),
        Task::Cross => cross::run(),
        Task::Wine { filter } => wine::run(filter),
        Task::GoldenImage { args } => workspace::run(
            workspace::cargo()
                .args(["run", "--quiet", "--package", "sbx-cli", "--", "image", "build"])
                .args(args),
        ),
    }
}
