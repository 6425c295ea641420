//! Tasks for working on sbx, run as `cargo xtask TASK`.

mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the Alpine golden image; the arguments are those of `sbx image build`
    GoldenImage {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<std::ffi::OsString>,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::GoldenImage { args } => workspace::run(
            workspace::cargo()
                .args(["run", "--quiet", "--package", "sbx-cli", "--", "image", "build"])
                .args(args),
        ),
    }
}
