//! Tasks for working on sbx, run as `cargo xtask TASK`.

#[cfg(target_os = "linux")]
mod bench;
#[cfg(target_os = "linux")]
mod scratch;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure every speed target, in a release build and as an ordinary user
    #[cfg(target_os = "linux")]
    Bench(bench::Bench),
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
        Task::GoldenImage { args } => workspace::run(
            workspace::cargo()
                .args(["run", "--quiet", "--package", "sbx-cli", "--", "image", "build"])
                .args(args),
        ),
    }
}
