//! PostgreSQL, MariaDB and SQLite.

mod access;
mod graph;
mod reading;
mod types;
mod writing;

use graphferry_testkit::suite::targets::{Database, Vendor};
use graphferry_testkit::suite::{Case, Outcome};

macro_rules! servers {
    ($($name:ident $vendor:ident),+) => {$(
        mod $name {
            use super::{Database, Vendor};

            graphferry_testkit::suite!(crate::BINARY, Database::new(Vendor::$vendor);
                rows, source, every_type_is_verified, lost_replies_and_cut_requests_lose_nothing,
                a_lost_reply_to_an_insert_is_settled, busy_is_not_a_bad_row);
            graphferry_testkit::suite!(crate::BINARY, Database::alone(Vendor::$vendor);
                a_dead_server_fails_the_run_and_it_resumes);
        }
    )+};
}

servers!(postgres Postgres, mariadb MariaDb);

mod sqlite {
    use super::{Database, Vendor};

    graphferry_testkit::suite!(crate::BINARY, Database::new(Vendor::Sqlite);
        rows, every_type_is_verified, an_export_killed_in_mid_scan_gives_each_element_once);
}

const ALL: [Vendor; 3] = [Vendor::Postgres, Vendor::MariaDb, Vendor::Sqlite];
const SERVERS: [Vendor; 2] = [Vendor::Postgres, Vendor::MariaDb];

/// A case with a new database of each kind that is installed, after these statements.
fn cases<const N: usize>(vendors: [Vendor; N], statements: &str) -> impl Iterator<Item = Case<Database>> {
    vendors.into_iter().filter_map(Database::new).map(move |database| {
        // Shown if the test fails.
        eprintln!("{:?}", database.vendor);
        database.sql(if statements.is_empty() { "SELECT 1" } else { statements });
        Case::new(crate::BINARY, database)
    })
}

fn copy(case: &Case<Database>, source: &str, target: &str, flags: &str) -> Outcome {
    let arguments = ["copy", source, target, "--rejects", "rejects.jsonl"].into_iter().chain(flags.split_whitespace());
    case.command(&arguments.collect::<Vec<_>>())
}

/// Has `init` write `job.yaml`.
fn draft(case: &Case<Database>, source: &str, target: &str) {
    let mut init = std::process::Command::new(crate::BINARY);
    let output = init.args(["init", source, target, "-o", "job.yaml"]).current_dir(case.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Copies the case's database, with these options, to `out.jsonl`.
fn export(case: &Case<Database>, options: &str) -> Outcome {
    copy(case, &format!("{}?{options}", case.target.address()), "out.jsonl", "")
}

/// The lines of `out.jsonl`.
fn exported(case: &Case<Database>) -> Vec<String> {
    std::fs::read_to_string(case.path("out.jsonl")).unwrap().lines().map(str::to_owned).collect()
}

/// Copies CSV text to the table `item` of the case's database.
fn load(case: &Case<Database>, text: &str, options: &str, flags: &str) -> Outcome {
    case.write("item.csv", text);
    let mark = if options.is_empty() { "" } else { "?" };
    copy(case, "item.csv", &format!("{}{mark}{options}", case.target.address()), flags)
}

/// A table of the numbers below `count`, which must be a multiple of 100, in a column `n`.
fn numbers(count: usize) -> String {
    let each = |count| (0..count).map(|number| format!("SELECT {number} AS n")).collect::<Vec<_>>().join(" UNION ALL ");
    format!("(SELECT a.n * 100 + b.n AS n FROM ({}) a, ({}) b) numbers", each(count / 100), each(100))
}

/// Panics unless a run was refused, in words that hold `part`.
#[track_caller]
fn is_refused(outcome: Outcome, part: &str) {
    let output = outcome.exits(2).output;
    assert!(output.contains(part), "no {part:?} in:\n{output}");
}
