//! Keeps the tables of commands, flags and options under `docs/` as the code has them.
//!
//! A page marks each with `<!-- generated: WHAT -->` and `<!-- end -->`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::Arg;
use graphferry_testkit::repository;
use regex::{Captures, Regex};

use super::{CommandLine, describe};
use crate::connectors;

/// Every table, by what its mark says.
fn tables() -> Vec<(String, String)> {
    let line = CommandLine::new();
    let commands = line.0.get_subcommands().map(|command| {
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        [code(&CommandLine::usage(command)), about]
    });
    let mut own: Vec<(&Arg, Vec<&str>)> = Vec::new();
    for command in line.0.get_subcommands() {
        for flag in line.own_flags(command) {
            match own.iter_mut().find(|(known, _)| describe(known) == describe(flag)) {
                Some((_, commands)) => commands.push(command.get_name()),
                None => own.push((flag, vec![command.get_name()])),
            }
        }
    }
    let shared = line.shared_flags().map(describe).map(|[form, meaning, default]| [code(&[form]), default, meaning]);
    let own = own.into_iter().map(|(flag, commands)| {
        let [form, meaning, default] = describe(flag);
        [code(&[form]), code(&commands), default, meaning]
    });
    let mut tables = vec![
        ("commands".to_owned(), markdown(["Command", "What it does"], commands)),
        ("shared flags".to_owned(), markdown(["Flag", "Default", "Meaning"], shared)),
        ("other flags".to_owned(), markdown(["Flag", "Of", "Default", "Meaning"], own)),
    ];
    for (reference, _) in connectors::references() {
        tables.extend(reference.groups.iter().map(|group| {
            let lines = group.entries.iter().map(|it| [code(it.names), it.default.to_owned(), it.meaning.to_owned()]);
            (format!("options {}, {}", reference.name, group.title), markdown(["Option", "Default", "Meaning"], lines))
        }));
    }
    tables
}

fn code(words: &[impl AsRef<str>]) -> String {
    words.iter().map(|word| format!("`{}`", word.as_ref())).collect::<Vec<_>>().join(", ")
}

/// A table, without the columns that are empty.
fn markdown<const N: usize>(header: [&str; N], lines: impl Iterator<Item = [String; N]>) -> String {
    let lines: Vec<_> = lines.collect();
    let shown: Vec<_> = (0..N).filter(|&column| lines.iter().any(|line| !line[column].is_empty())).collect();
    let row = |cells: &[String; N]| {
        let cells = shown.iter().map(|&column| format!(" {}", cells[column].replace('|', "\\|")).trim_end().to_owned());
        format!("|{} |\n", cells.collect::<Vec<_>>().join(" |"))
    };
    let body: String = lines.iter().map(row).collect();
    format!("{}{}|\n{body}", row(&header.map(str::to_owned)), "|---".repeat(shown.len()))
}

/// The files under a folder that end in `extension`.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    found.filter(|path| path.extension().is_some_and(|end| end == extension)).collect()
}

#[test]
fn the_tables_of_the_docs_are_current() {
    let marked = Regex::new(r"(?ms)^<!-- generated: ([^\n]*) -->\n.*?^<!-- end -->$").unwrap();
    let mut tables = tables();
    for path in files(&repository().join("docs"), "md") {
        let page = fs::read_to_string(&path).unwrap();
        let current = marked.replace_all(&page, |found: &Captures| {
            let index = tables.iter().position(|(name, _)| *name == found[1]);
            let (name, table) =
                tables.remove(index.unwrap_or_else(|| panic!("`{}` is unknown, or repeated", &found[1])));
            format!("<!-- generated: {name} -->\n{table}\n<!-- end -->")
        });
        if current != page {
            let advice = "change the code and not the table, then run this test with UPDATE_DOCS=1";
            assert!(std::env::var_os("UPDATE_DOCS").is_some(), "{} is stale: {advice}", path.display());
            fs::write(&path, &*current).unwrap();
        }
    }
    assert_eq!(tables.into_iter().map(|(name, _)| name).collect::<Vec<_>>(), [""; 0], "no page has these");
}

/// Options are taken in many places, and some only once a server has answered, so this reads the source.
#[test]
fn each_reference_has_the_options_that_its_connector_takes() {
    let taken = Regex::new(r#"(?:take\w*(?:::<[^(]*>)?\(|\((?:&mut )?(?:address\.)?options, )"([a-z_.]+)""#).unwrap();
    let source = |folders: &[String]| -> String {
        let paths = folders.iter().flat_map(|folder| files(&repository().join(folder).join("src"), "rs"));
        let paths = paths.filter(|path| !path.ends_with("reference.rs") && !path.ends_with("tests.rs"));
        paths.map(|path| fs::read_to_string(path).unwrap()).collect()
    };
    let mut faults = BTreeSet::new();
    for (reference, _) in connectors::references() {
        let (own, shared): (_, &[&str]) = match reference.name {
            "stores" => (vec!["crates/stores".to_owned()], &["crates/net"]),
            "topics" => {
                let own = ["topics", "kafka", "pulsar"].map(|name| format!("connectors/{name}"));
                (own.to_vec(), &["crates/net", "connectors/files"])
            }
            name => (vec![format!("connectors/{name}")], &["crates/net"]),
        };
        let (own, shared) = (source(&own), source(&Vec::from_iter(shared.iter().map(|it| (*it).to_owned()))));
        let listed: Vec<_> = reference.names().map(|name| name.trim_end_matches(char::is_uppercase)).collect();
        let unlisted = taken.captures_iter(&own).filter(|found| !listed.contains(&&found[1]));
        faults.extend(unlisted.map(|found| format!("{} takes `{}`, but does not list it", reference.name, &found[1])));
        let untaken =
            listed.iter().filter(|name| ![&own, &shared].iter().any(|code| code.contains(&format!("\"{name}\""))));
        faults.extend(untaken.map(|name| format!("{} lists `{name}`, but does not take it", reference.name)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
