//! Files and bundles on remote stores.

mod faults;
mod files;
mod logins;
mod web;

use std::fs;
use std::path::Path;
use std::process::Command;

use graphferry_testkit::servers::Nebula;
use graphferry_testkit::suite::targets::{Bundle, File, OnStore, Shelf};
use graphferry_testkit::suite::{Case, Outcome};
use serde_json::json;

/// A case whose target, `item.csv`, matters less than its store.
type Site = Case<OnStore<File>>;

fn site(shelf: Option<Shelf>) -> Option<Site> {
    Some(Case::new(crate::BINARY, OnStore::new(shelf, File::new("csv"))?))
}

/// A table with a header, in which a row has about `width` bytes.
fn rows(ids: std::ops::Range<usize>, width: usize) -> String {
    ids.fold("id,kind,note\n".to_owned(), |rows, id| rows + &format!("{id},k{},n{id:0width$}\n", id % 3))
}

#[track_caller]
fn copy(site: &Site, source: &str, target: &str) -> Outcome {
    site.command(&["copy", source, target]).exits(0)
}

/// Copies to a local CSV file, and gives its text.
#[track_caller]
fn fetch(site: &Site, source: &str) -> String {
    site.command(&["copy", source, "fetched.csv", "--mode", "replace"]).exits(0);
    fs::read_to_string(site.path("fetched.csv")).unwrap()
}

#[track_caller]
fn says(outcome: Outcome, code: i32, words: &str) {
    let output = outcome.exits(code).output;
    assert!(output.contains(words), "{output}");
}

/// Runs the binary with only these variables, and gives its exit code and all that it printed.
fn run_with(folder: &Path, variables: &[(&str, &str)], arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(crate::BINARY);
    let output =
        command.args(arguments).current_dir(folder).env_clear().envs(variables.iter().copied()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

macro_rules! store {
    ($name:ident, $shelf:expr, $extension:literal; $($of_bundles:ident),+) => {
        mod $name {
            use super::*;

            mod bundle {
                use super::*;

                graphferry_testkit::suite!(crate::BINARY, OnStore::new($shelf, Bundle::default()); $($of_bundles),+);
            }

            mod file {
                use super::*;

                graphferry_testkit::suite!(crate::BINARY, OnStore::new($shelf, File::new($extension)); rows);
            }

            store!(@ $shelf; every_format_goes_there_and_back, folders_patterns_and_partitions_are_as_on_a_disk,
                a_bundle_keeps_only_its_own_files, a_resume_refuses_a_file_that_changed);
        }
    };
    (@ $shelf:expr; $($test:ident),+) => {$(
        #[test]
        fn $test() {
            site($shelf).inspect(files::$test);
        }
    )+};
}

// What a bundle holds is the same on every store, so on most only the commit is tested.
store!(s3, Shelf::s3(), "parquet"; rows, graph, an_export_killed_in_mid_scan_gives_each_element_once);
store!(hdfs, Shelf::hdfs(), "orc"; killed_and_resumed_equals_never_killed);
store!(sftp, Shelf::sftp(), "csv"; a_killed_reload_resumes);
store!(ftp, Shelf::ftp(false), "jsonl"; killed_and_resumed_equals_never_killed);

#[test]
fn a_job_of_nebula_exchange_and_its_files_are_on_hdfs() {
    let Some(site) = site(Shelf::hdfs()) else { return };
    let (nebula, shelf) = (Nebula::lease(), &site.target.shelf);
    nebula.create("INT64", "CREATE TAG t(n int)");
    let place = |path: &str| shelf.url(path).split('?').next().unwrap().replace("etl@", "");
    let (user, password) = nebula.credentials();
    let job = json!({
        "nebula": {"address": {"graph": [nebula.address()]}, "user": user, "pswd": password, "space": nebula.space()},
        "tags": [{
            "name": "t", "type": {"source": "csv", "sink": "client"}, "path": place("{a,c}.csv"), "header": true,
            "vertex": "id", "fields": ["n"],
        }],
    });
    fs::create_dir(site.path("in")).unwrap();
    site.write("in/job.conf", job.to_string());
    ["a", "b", "c"]
        .iter()
        .zip(1..)
        .for_each(|(name, id)| site.write(&format!("in/{name}.csv"), format!("id,n\n{id},0\n")));
    copy(&site, "in?format=binary", &format!("{}&format=binary", shelf.url("")));

    let run = |name: &str| run_with(&site.path(""), &[], &["nebula-exchange", "-c", &place(name)]);
    let (code, output) = run("job.conf");
    assert_eq!(code, 0, "{output}");
    assert_eq!(json!(nebula.vertices("t").iter().map(|vertex| &vertex.id).collect::<Vec<_>>()), json!([1, 3]));
    assert!(run("other.conf").1.contains("there is no job file at hdfs://"));
}

#[test]
fn ftp_with_tls() {
    let Some(site) = site(Shelf::ftp(true)) else { return };
    files::every_format_goes_there_and_back(&site);
    files::a_bundle_keeps_only_its_own_files(&site);
}
