//! Which files a job's selections stand for.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Result, column};
use graphferry_stores::Entry;

use super::csv::header::Convention;
use super::grouping::{self, Group, Headers};
use super::input::Input;
use super::listing::{Lister, Listing, is_pattern};
use super::part;
use crate::format::Format;

pub struct Selector<'a> {
    lister: Lister<'a>,
    path: &'a Path,
    /// The source's tables and skipped files. A job that names its files never lists the rest.
    listed: OnceCell<Result<(Vec<Group>, Vec<String>)>>,
}

impl Headers for Lister<'_> {
    fn names(&self, input: &Input) -> Option<Vec<String>> {
        match input.format? {
            Format::Csv | Format::Tsv => {
                let (_, head) = part::csv_head(input, self.settings).ok()??;
                Some(head.names.iter().map(|name| name.to_lowercase()).collect())
            }
            Format::Parquet | Format::Orc => Some(
                part::columnar(input, self.context).ok()?.columns().iter().map(|column| column.name.clone()).collect(),
            ),
            Format::Json | Format::JsonLines => None,
        }
    }

    fn is_only_header(&self, input: &Input) -> bool {
        let could_be = !self.settings.exact && matches!(input.format, Some(Format::Csv | Format::Tsv));
        let head = could_be.then(|| part::csv_head(input, self.settings));
        matches!(head, Some(Ok(Some((_, head)))) if !head.has_rows && Convention::of(&head.names) != Convention::Plain)
    }
}

impl Lister<'_> {
    /// Whether the start of a file shows that its rows may carry labels of their own.
    fn has_labels(&self, input: &Input) -> bool {
        const JSON_BYTES: u64 = 64 << 10;
        match input.format {
            Some(Format::Json | Format::JsonLines) => {
                input.head(JSON_BYTES).is_ok_and(|head| memchr::memmem::find(&head, b"\"~").is_some())
            }
            _ => {
                let is_partition = input.partitions.iter().any(|(name, _)| name == column::LABEL);
                is_partition || self.names(input).is_some_and(|names| Convention::of(&names) != Convention::Plain)
            }
        }
    }
}

impl<'a> Selector<'a> {
    pub fn new(lister: Lister<'a>, path: &'a Path) -> Self {
        Self { lister, path, listed: OnceCell::new() }
    }

    /// The tables of the whole source, and the files that are in none.
    pub fn everything(&self) -> Result<&(Vec<Group>, Vec<String>)> {
        let list = || {
            let listing = self.lister.list(self.path)?;
            let groups = match self.lister.settings.label {
                Some(_) => vec![self.as_one(&listing)],
                None => grouping::group(&listing, &self.lister),
            };
            Ok((groups, listing.skipped))
        };
        self.listed.get_or_init(list).as_ref().map_err(Error::clone)
    }

    /// The tables that a query of these names must read, if each name is a table's.
    pub fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        let is_several = matches!(self.lister.entry(self.path).ok()?, Entry::Folder) || is_pattern(self.path);
        let (groups, _) = is_several.then(|| self.everything().ok())??;
        let is_called = |group: &Group, name: &String| group.name == *name || group.label == *name;
        if !names.iter().all(|name| groups.iter().any(|group| is_called(group, name))) {
            return None;
        }
        let is_needed = |group: &&Group| {
            names.iter().any(|name| is_called(group, name))
                || group.inputs.iter().any(|input| self.lister.has_labels(input))
        };
        let needed: Vec<_> = groups.iter().filter(is_needed).map(|group| group.name.clone()).collect();
        Some(needed).filter(|needed| needed.len() < groups.len())
    }

    fn as_one(&self, listing: &Listing) -> Group {
        let groups = grouping::group(listing, &self.lister);
        let own = if let [only] = groups.as_slice() { &only.label } else { &listing.folder };
        let label = self.lister.settings.label.as_ref().unwrap_or(own).clone();
        Group { name: label.clone(), label, inputs: grouping::attach_headers(listing.inputs.clone(), &self.lister) }
    }

    /// The groups that a name or path stands for, and the tag that it picks from them, if any.
    pub fn select(&self, name: &str) -> Result<(Vec<Group>, Option<String>)> {
        let path = if name == "-" { PathBuf::from(name) } else { self.lister.folder(self.path)?.join(name) };
        let files = || Ok((vec![self.as_one(&self.lister.list(&path)?)], None));
        let entry = self.lister.entry(&path)?;
        if name == "-" || matches!(entry, Entry::File(_) | Entry::Stream) {
            return files();
        }
        let is_path = matches!(entry, Entry::Folder) || is_pattern(name.as_ref()) || name.contains('/');
        let groups = match self.everything() {
            Ok((groups, _)) => groups,
            Err(_) if is_path => return files(),
            Err(error) => return Err(error),
        };
        let tests: [&dyn Fn(&Group) -> bool; 2] = [&|group| group.name == name, &|group| group.label == name];
        for test in tests {
            if groups.iter().any(test) {
                return Ok((groups.iter().filter(|group| test(group)).cloned().collect(), None));
            }
        }
        if is_path || crate::format::split_name(name).1.is_some() {
            return files();
        }
        let tagged = groups.iter().find_map(|group| Some((group, name.strip_prefix(&group.name)?.strip_prefix('.')?)));
        let (group, tag) =
            tagged.ok_or_else(|| Error::unknown("table", name, groups.iter().map(|group| &group.name)))?;
        Ok((vec![group.clone()], Some(tag.to_owned())))
    }
}
