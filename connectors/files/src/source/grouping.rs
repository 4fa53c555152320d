//! Which files form a table, and what it is called.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::input::Input;
use super::listing::Listing;

/// The files of one table.
#[derive(Debug, Clone)]
pub struct Group {
    /// Unique in the listing.
    pub name: String,
    pub label: String,
    pub inputs: Vec<Input>,
}

/// What grouping needs to know of the content of files.
pub trait Headers {
    /// Its column names, where they are cheap to read.
    fn names(&self, input: &Input) -> Option<Vec<String>>;

    /// Whether it holds a graph header and nothing else.
    fn is_only_header(&self, input: &Input) -> bool;
}

/// A stem without the numbers of a part: `person_0_1` and `person-part2` are `person`.
fn base(stem: &str) -> &str {
    let mut base = stem;
    while let Some((rest, last)) = base.rsplit_once(['-', '_', '.']).filter(|(rest, _)| !rest.is_empty()) {
        let number = last.strip_prefix("part").unwrap_or(last);
        if last.is_empty() || !number.bytes().all(|byte| byte.is_ascii_digit()) || (number.is_empty() && base == stem) {
            break;
        }
        base = rest;
    }
    base
}

/// Whether a stem says nothing of its table, as `part-00000-c000` and `000000_0` do.
fn is_anonymous(stem: &str) -> bool {
    let numbered = |rest: &str| rest.trim_start_matches(['-', '_']).starts_with(|first: char| first.is_ascii_digit());
    let parts = ["part", "part-r", "part-m", "data_", "chunk"];
    parts.iter().any(|prefix| stem.strip_prefix(prefix).is_some_and(numbered))
        || stem.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'-' | b'_'))
}

/// Gives `x.csv` and `x-part1.csv` the header in `x-header.csv`, as neo4j-admin's users keep it.
pub fn attach_headers(mut inputs: Vec<Input>, headers: &dyn Headers) -> Vec<Input> {
    let table_of = |input: &Input| {
        let table = input.stem.strip_suffix("header")?.strip_suffix(['-', '_', '.'])?.to_owned();
        headers.is_only_header(input).then(|| (table, Arc::new(input.clone())))
    };
    for (table, header) in inputs.iter().filter_map(table_of).collect::<Vec<_>>() {
        let mut used = false;
        for input in inputs.iter_mut().filter(|input| input.folders == header.folders && base(&input.stem) == table) {
            (input.header, input.stem, used) = (Some(header.clone()), table.clone(), true);
        }
        inputs.retain(|input| !used || input.name != header.name);
    }
    inputs
}

pub fn group(listing: &Listing, headers: &dyn Headers) -> Vec<Group> {
    let inputs = attach_headers(listing.inputs.clone(), headers);
    let alone = inputs.len() == 1 && inputs[0].folders.is_empty() && inputs[0].partitions.is_empty();
    // Files that may be parts of one table: by folder, and by base unless the folder names them.
    let mut families: IndexMap<(Vec<String>, Option<String>), Vec<Input>> = IndexMap::new();
    for input in inputs {
        let by_folder = !input.partitions.is_empty() || (is_anonymous(&input.stem) && !alone);
        let key = (input.folders.clone(), (!by_folder).then(|| base(&input.stem).to_owned()));
        families.entry(key).or_default().push(input);
    }

    let mut groups = Vec::new();
    for ((folders, common), inputs) in families {
        let mut add = |label: &str, inputs: Vec<Input>, is_folder: bool| {
            let parents = &folders[..folders.len().saturating_sub(usize::from(is_folder))];
            let name = parents.iter().map(String::as_str).chain([label]).collect::<Vec<_>>().join("/");
            groups.push(Group { name, label: label.to_owned(), inputs });
        };
        let alike = || {
            let first = headers.names(&inputs[0]);
            inputs[1..].iter().all(|input| input.format == inputs[0].format && headers.names(input) == first)
        };
        let same_stem = inputs.iter().all(|input| input.stem == inputs[0].stem);
        let separate_header = inputs.iter().all(|input| input.header.is_some());
        match common {
            None if same_stem || inputs.iter().all(|input| is_anonymous(&input.stem)) || alike() => {
                add(folders.last().unwrap_or(&listing.folder), inputs, true);
            }
            None => {
                let mut by_base: IndexMap<String, Vec<Input>> = IndexMap::new();
                for input in inputs {
                    by_base.entry(base(&input.stem).to_owned()).or_default().push(input);
                }
                by_base.into_iter().for_each(|(label, inputs)| add(&label, inputs, false));
            }
            Some(common) if separate_header || (!same_stem && alike()) => add(&common, inputs, false),
            Some(_) => inputs.into_iter().for_each(|input| add(&input.stem.clone(), vec![input], false)),
        }
    }
    shorten_names(&mut groups);
    groups
}

/// Names each group by its label if that is unique, else by its path, else by its first file.
fn shorten_names(groups: &mut [Group]) {
    let (mut labels, mut paths) = (HashMap::<String, usize>::new(), HashMap::<String, usize>::new());
    for group in groups.iter() {
        *labels.entry(group.label.clone()).or_default() += 1;
        *paths.entry(group.name.clone()).or_default() += 1;
    }
    for group in groups {
        if labels[&group.label] == 1 {
            group.name = group.label.clone();
        } else if paths[&group.name] > 1 {
            group.name = group.inputs[0].key.clone();
        }
    }
}

/// `name`, or `name_2` and so on if that is taken.
pub fn unique(name: &str, taken: &mut HashSet<String>) -> String {
    let mut unique = name.to_owned();
    let mut number = 1;
    while !taken.insert(unique.clone()) {
        number += 1;
        unique = format!("{name}_{number}");
    }
    unique
}
