//! Copies graphs between every pair of stores, and prints the tables of `docs/matrix.md`.

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueEnum};
use graphferry_testkit::matrix::{self, Graph, Matrix, Row};
use graphferry_testkit::servers::Nebula;

use crate::binary::Binary;
use crate::print_table;

#[derive(Args)]
pub struct Options {
    /// The graphs to copy.
    #[arg(default_values = ["awkward", "air-routes"])]
    graphs: Vec<Name>,
    /// The stores to copy between.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_values = matrix::stores())]
    #[arg(value_parser = PossibleValuesParser::new(matrix::stores()))]
    stores: Vec<String>,
    /// The seed of the awkward graph.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    binary: Binary,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// Every type, kind of id and edge rule, and names that need quoting.
    Awkward,
    /// The public graph in ../shared/corpus/air-routes.
    AirRoutes,
}

pub fn run(options: Options) -> Result<()> {
    let mut matrix = Matrix::open(&options.binary.path()?, &options.stores);
    let (stores, mut failures) = (matrix.names(), 0);
    if stores.contains(&"nebula") && Nebula::real().is_none() {
        println!("nebula is the stand-in, since GRAPHFERRY_TEST_NEBULA names no server.");
    }
    for name in options.graphs {
        let (name, graph) = match name {
            Name::Awkward => {
                (format!("The awkward graph of seed {}", options.seed), Some(Graph::awkward(options.seed)))
            }
            Name::AirRoutes => ("air-routes".to_owned(), Graph::air_routes()),
        };
        let Some(graph) = graph else { continue };
        println!("\n{name}: {} elements", graph.size());
        let show_failures = |row: &Row| {
            for (target, cause) in
                stores.iter().zip(&row.copies).filter_map(|(to, copy)| Some((to, copy.as_ref().err()?)))
            {
                eprintln!("FAILED {} to {target}: {cause}\n", row.source);
                failures += 1;
            }
            eprintln!("The copies from {} are done.", row.source);
        };
        print(&stores, &matrix.rows(&graph).inspect(show_failures).collect::<Vec<_>>());
    }
    ensure!(failures == 0, "{failures} copies failed");
    Ok(())
}

fn print(stores: &[&str], rows: &[Row]) {
    let verdicts = |row: &Row| {
        let verdicts = row.copies.iter().map(|copy| if copy.is_ok() { "equal" } else { "FAILED" });
        [row.source].into_iter().chain(verdicts).map(str::to_owned).collect()
    };
    print_table(&[&["from, to"], stores].concat(), rows.iter().map(verdicts));

    let Some(first) = rows.iter().find(|row| !row.types.is_empty()) else { return };
    let read_back = |ty: &String| {
        let changed =
            rows.iter().map(|row| row.types.get(ty).filter(|found| *found != ty).cloned().unwrap_or_default());
        [ty.clone()].into_iter().chain(changed).collect()
    };
    println!("\nThe types that a store gives back as others:");
    print_table(&[&["type"], stores].concat(), first.types.keys().map(read_back));
}
