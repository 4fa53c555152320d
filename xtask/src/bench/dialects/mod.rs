//! The same data through a native job and through another tool's job file, which should take the same time.

mod datax;
mod loader;
mod nebula;
mod seatunnel;

use anyhow::{Result, ensure};

use super::Bench;
use super::measure::{Cost, Series, print_medians};

type Run = fn(&Bench) -> Result<()>;

const TOOLS: &[(&str, Run)] = &[
    ("nebula-importer", nebula::importer),
    ("nebula-exchange", nebula::exchange),
    ("hugegraph-loader", loader::run),
    ("seatunnel", seatunnel::run),
    ("datax", datax::run),
];

/// How a load is asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    /// By `copy`, or by a native job with default settings.
    Native,
    /// By the other tool's job file.
    Foreign,
}

pub fn run(bench: &Bench) -> Result<()> {
    let (chosen, names) = (&bench.options.tools, TOOLS.iter().map(|(name, _)| *name).collect::<Vec<_>>());
    ensure!(chosen.iter().all(|tool| names.contains(&tool.as_str())), "the tools are {}", names.join(", "));
    for (_, run) in TOOLS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|tool| tool == name)) {
        let folder = tempfile::tempdir_in(bench.folder)?;
        run(&Bench { folder: folder.path(), ..*bench })?;
    }
    Ok(())
}

/// Times the two sides in turn. `load` starts from an empty target, and checks what that then holds.
fn compare(
    bench: &Bench,
    tool: &str,
    title: &str,
    rows: u64,
    mut load: impl FnMut(Side) -> Result<Cost>,
) -> Result<()> {
    let (mut native, mut foreign) = (Series::new("native", rows), Series::new(format!("a job of {tool}"), rows));
    for _ in 0..bench.options.runs.unwrap_or(3) {
        native.push(load(Side::Native)?);
        foreign.push(load(Side::Foreign)?);
    }
    print_medians(title, &[&native, &foreign]);
    foreign.print_against(&native);
    Ok(())
}
