//! Loads every sink under seeded faults, and prints what struck.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use graphferry_testkit::chaos::{self, Blow, Tally};

use crate::binary::Binary;
use crate::print_table;

#[derive(Args)]
pub struct Options {
    /// The runs in all, which the sinks share evenly.
    #[arg(long, value_name = "N", default_value_t = 1000)]
    runs: u64,
    /// The seed of the first run. Each later run has the next.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The sinks to load.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = chaos::sinks())]
    #[arg(value_parser = PossibleValuesParser::new(chaos::sinks()))]
    sinks: Vec<String>,
    /// How many sinks are loaded at once.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    parallel: u32,
    #[command(flatten)]
    binary: Binary,
}

pub fn run(options: Options) -> Result<()> {
    let binary = options.binary.path()?;
    let (waiting, tallies) = (Mutex::new(options.sinks.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        while let Some((index, sink)) = next() {
            let numbers = (0..options.runs).skip(index).step_by(options.sinks.len());
            let seeds: Vec<u64> = numbers.map(|number| options.seed.wrapping_add(number)).collect();
            let Some(tally) = (!seeds.is_empty()).then(|| chaos::run(&binary, sink, &seeds)).flatten() else {
                continue;
            };
            for (seed, cause) in &tally.failures {
                eprintln!("FAILED cargo xtask chaos --sinks {sink} --seed {seed} --runs 1\n{cause}");
            }
            eprintln!("{sink}: {} runs, {} failed", tally.runs, tally.failures.len());
            tallies.lock().unwrap().push((index, tally));
        }
    };
    let are_whole = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..options.parallel).map(|_| scope.spawn(work)).collect();
        workers.into_iter().filter_map(|worker| worker.join().err()).count() == 0
    });

    let mut tallies = tallies.into_inner().unwrap();
    tallies.sort_by_key(|(index, _)| *index);
    let blows: BTreeSet<Blow> = tallies.iter().flat_map(|(_, tally)| tally.struck.keys().copied()).collect();
    let figures = |tally: &Tally| -> Vec<usize> {
        let struck = blows.iter().map(|blow| tally.struck.get(blow).copied().unwrap_or_default());
        [tally.runs, tally.failures.len(), tally.disturbed].into_iter().chain(struck).collect()
    };
    let mut rows: Vec<_> =
        tallies.iter().map(|(index, tally)| (options.sinks[*index].as_str(), figures(tally))).collect();
    let total: Vec<usize> = (0..blows.len() + 3).map(|column| rows.iter().map(|row| row.1[column]).sum()).collect();
    let failed = total[1];
    rows.push(("total", total));

    let names = ["sink", "runs", "failed", "disturbed"].map(str::to_owned);
    let header: Vec<String> = names.into_iter().chain(blows.iter().map(|blow| format!("{blow:?}"))).collect();
    let cells = |(sink, figures): (&str, Vec<usize>)| {
        [sink.to_owned()].into_iter().chain(figures.iter().map(usize::to_string)).collect()
    };
    print_table(&header, rows.into_iter().map(cells));
    ensure!(are_whole, "a sink failed before its first fault");
    ensure!(failed == 0, "{failed} runs failed");
    Ok(())
}
