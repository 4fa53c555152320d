//! Development tasks: `cargo xtask --help`.

mod bench;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time graphferry beside its tuned peers, and check every result.
    Bench(bench::Options),
    /// Builds the requests of the HugeGraph benchmark's bare client. In the benchmark's own process,
    /// the memory that this takes would count towards the peak of every program that it starts.
    #[command(hide = true)]
    Prepare { folder: PathBuf },
    /// Sends those requests.
    #[command(hide = true)]
    Send { folder: PathBuf, port: u16 },
    /// The bare scan of the NebulaGraph benchmark.
    #[command(hide = true)]
    Scan { metad: String, space: String },
    /// Serves the stand-in for NebulaGraph, outside the benchmark's process for the same reason as `prepare`.
    #[command(hide = true)]
    StandIn,
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(options),
        Task::Prepare { folder } => bench::bare::prepare(&folder),
        Task::Send { folder, port } => bench::bare::send(&folder, port),
        Task::Scan { metad, space } => bench::nebula::scan(&metad, &space),
        Task::StandIn => bench::nebula::stand_in::serve(),
    }
}
