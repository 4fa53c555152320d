//! Development tasks: `cargo xtask --help`.

mod bench;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time graphferry beside its tuned peers, and check every result.
    Bench(bench::Options),
    /// The bare client of the HugeGraph benchmark, which is timed as a process of its own.
    #[command(hide = true)]
    Send { requests: PathBuf, port: u16 },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(options),
        Task::Send { requests, port } => bench::bare::send(&requests, port),
    }
}
