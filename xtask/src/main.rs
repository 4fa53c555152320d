//! Development tasks: `cargo xtask --help`.

mod bench;
mod binary;
mod chaos;
mod dist;
mod matrix;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time graphferry beside its tuned peers, and check every result.
    Bench(bench::Options),
    /// Copy graphs between every pair of stores, and check each copy.
    Matrix(matrix::Options),
    /// Load every sink under seeded faults, and check each result.
    Chaos(chaos::Options),
    /// Pack the binary with its man page, completions and manual.
    Dist(dist::Options),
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
        Task::Matrix(options) => matrix::run(options),
        Task::Chaos(options) => chaos::run(options),
        Task::Dist(options) => dist::run(options),
        Task::Prepare { folder } => bench::bare::prepare(&folder),
        Task::Send { folder, port } => bench::bare::send(&folder, port),
        Task::Scan { metad, space } => bench::nebula::scan(&metad, &space),
        Task::StandIn => bench::nebula::stand_in::serve(),
    }
}

/// Prints a table in Markdown.
fn print_table(header: &[impl std::fmt::Display], rows: impl Iterator<Item = Vec<String>>) {
    let mut table = comfy_table::Table::new();
    println!("{}", table.load_preset(comfy_table::presets::ASCII_MARKDOWN).set_header(header).add_rows(rows));
}
