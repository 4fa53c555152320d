//! Files as a source.
//!
//! `discover` lists files (`listing`), groups them into tables (`grouping`, `select`), reads their
//! headers (`part`), passes over all text to infer types and find splits (`survey`, `infer`), and
//! settles each table's columns (`unite`). `read` cuts a split into blocks of cells (`csv`, `json`)
//! and turns those into arrays (`convert`). Where the files are is the business of `graphferry_stores`.

mod binary;
mod block;
mod convert;
mod csv;
mod field;
mod grouping;
mod ids;
mod infer;
mod input;
mod json;
mod listing;
mod options;
mod part;
mod read;
pub mod records;
mod select;
mod spelling;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod unite;
mod view;

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use graphferry_connector::{Address, Catalog, Context, Cursor, Learnt, Reader, Selection, Source, Split};
use graphferry_model::{Error, Result, Role, Table};
use graphferry_stores::{Object, Store, parallel};
use serde::{Deserialize, Serialize};

use self::binary::Binary;
use self::grouping::Group;
use self::listing::Lister;
use self::options::Settings;
use self::part::{Body, Part, Range};
use self::select::Selector;

/// Opens a file, a folder, a pattern or `-` for reading, on any store.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    match address.options.remove("format") {
        Some(format) if format.eq_ignore_ascii_case("binary") => return Ok(Box::new(Binary::new(address, context)?)),
        other => other.into_iter().for_each(|format| address.options.set("format", format)),
    }
    Ok(Box::new(Files::new(address, context)?))
}

struct Files {
    store: Store,
    path: PathBuf,
    settings: Settings,
    context: Context,
    parts: Vec<Part>,
    /// See [`Source::leave_out`].
    loaded: BTreeMap<String, String>,
    /// See [`Source::recall`].
    recalled: Learnt,
}

/// Where a split is.
#[derive(Serialize, Deserialize)]
struct Spec {
    file: String,
    /// The file's index among those discovered, where it is once for each selection that has it.
    part: usize,
    #[serde(flatten)]
    range: Range,
}

impl Files {
    fn new(mut address: Address, context: &Context) -> Result<Self> {
        let (store, path) = Store::open(&mut address, context)?;
        // A local path stays as the job has it, since it names the file in messages and checkpoints.
        let path = if store.is_local() { address.path.into() } else { path };
        let settings = Settings::new(address.options).map_err(|error| match address.scheme.starts_with("http") {
            true if error.message.starts_with("unknown option")
                && error.help.as_ref().is_none_or(|help| !help.ends_with('?')) =>
            {
                error.help("give the server's own parameters in the option `query` or `secret_query`, with `&` as %26")
            }
            _ => error,
        });
        let settings = Settings { job_folder: from_here(&context.base_dir), ..settings? };
        let (loaded, recalled) = Default::default();
        Ok(Self { store, path, settings, context: context.clone(), parts: Vec::new(), loaded, recalled })
    }

    fn selector(&self) -> Selector<'_> {
        Selector::new(Lister { store: &self.store, settings: &self.settings, context: &self.context }, &self.path)
    }

    /// Reads the files of the groups, and gives the indexes of each group's tables.
    fn add(&mut self, groups: &[Group], catalog: &mut Catalog) -> Result<Vec<std::ops::Range<usize>>> {
        let Self { settings, context, recalled, .. } = &*self;
        let inputs: Vec<_> = groups.iter().flat_map(|group| &group.inputs).collect();
        Object::in_order(inputs.iter().map(|input| &input.object));
        let mut parts = parallel::try_map(&inputs, context.threads, |input| Part::open(input, settings, context))?;
        catalog.learnt.extend(survey::survey(&mut parts, recalled, settings, context)?);
        parts.iter_mut().for_each(|part| part.add_partitions(settings));

        let (mut names, mut indexes, mut rest) = (HashSet::new(), Vec::new(), parts.as_mut_slice());
        for group in groups {
            let own = rest.split_off_mut(..group.inputs.len()).unwrap_or_default();
            let remark = own.iter().find_map(|part| match &part.body {
                Body::Csv(_, head) => Some((part, head.remark.as_ref()?)),
                Body::Json(_, head) => Some((part, head.remark.as_ref()?)),
                Body::Empty | Body::Columnar(_) => None,
            });
            catalog.notes.extend(remark.map(|(part, remark)| format!("{}: {remark}", part.input.name)));
            catalog.notes.extend(empty_rows(group, own));
            let first = catalog.tables.len();
            unite::unite(group, own, &mut names, catalog);
            if catalog.tables.len() == first && (settings.may_be_empty || settings.spark) {
                catalog.tables.push(Table { rows: Some(0), ..Table::new(&group.name, Role::Rows, Vec::new()) });
            } else if catalog.tables.len() == first {
                catalog.notes.push(format!(
                    "{} is empty and is skipped, so what the target has of it stays",
                    group.inputs[0].name
                ));
            }
            indexes.push(first..catalog.tables.len());
        }
        for part in parts {
            for input in [&part.input].into_iter().chain(part.input.header.as_deref()) {
                catalog.versions.insert(input.key.clone(), input.object.version());
            }
            for &range in &part.ranges {
                let spec = Spec { file: part.input.key.clone(), part: self.parts.len(), range };
                let tables = part.tables.iter().map(|(_, name)| name.clone()).collect();
                catalog.splits.push(Split { tables, spec: serde_json::json!(spec) });
            }
            self.parts.push(part);
        }
        Ok(indexes)
    }
}

/// A folder as it is reached from the current one.
fn from_here(folder: &Path) -> PathBuf {
    std::env::current_dir().ok().and_then(|here| folder.strip_prefix(here).ok()).unwrap_or(folder).to_owned()
}

fn is_empty(group: &Group) -> Error {
    Error::usage(format!("{} is empty: it has neither rows nor a header", group.inputs[0].name))
        .help("if it may be empty, name its columns with the option `columns=a,b,c`, and for CSV add `header=true`")
}

/// A note on the rows that were left out, and that another program may have meant as nulls.
fn empty_rows(group: &Group, parts: &[Part]) -> Option<String> {
    let count: u64 = parts.iter().map(|part| part.empty_rows).sum();
    let rows = if count == 1 { "row" } else { "rows" };
    (count > 0).then(|| format!("{}: left out {count} empty {rows}; `empty_rows=true` reads them as nulls", group.name))
}

impl Files {
    fn catalog(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let mut catalog = Catalog { ordered: true, ..Catalog::default() };
        let selector = self.selector();
        let mut groups: Vec<Group> = Vec::new();
        if selections.is_empty() {
            let (all, skipped) = selector.everything()?;
            groups.clone_from(all);
            catalog.notes.extend(match skipped.as_slice() {
                [] => None,
                [only] => Some(format!("skipped {only}, which is not a data file by its name")),
                [first, rest @ ..] => {
                    Some(format!("skipped {first} and {} more, which are not data files by their names", rest.len()))
                }
            });
        }
        let mut chosen = Vec::new();
        for selection in selections {
            let Selection::Table(name) = selection else {
                return Err(Error::usage("files cannot run a query themselves"));
            };
            let (found, tag) = selector.select(name)?;
            let indexes = found.into_iter().map(|group| {
                let same = |other: &Group| {
                    other.inputs.iter().map(|input| &input.name).eq(group.inputs.iter().map(|input| &input.name))
                };
                groups.iter().position(same).unwrap_or_else(|| {
                    groups.push(group);
                    groups.len() - 1
                })
            });
            chosen.push((name, indexes.collect::<Vec<_>>(), tag));
        }

        for group in &mut groups {
            group.inputs.retain(|input| self.loaded.get(&input.key).is_none_or(|then| *then != input.object.version()));
        }
        let tables = self.add(&groups, &mut catalog)?;
        if let Some(first) = groups.first().filter(|_| catalog.tables.is_empty()) {
            return Err(is_empty(first));
        }
        for (name, indexes, tag) in chosen {
            let mut own: Vec<usize> = indexes.iter().flat_map(|group| tables[*group].clone()).collect();
            own.retain(|index| tag.as_ref().is_none_or(|tag| catalog.tables[*index].label() == tag));
            match (own.is_empty(), tag) {
                (true, Some(_)) => {
                    return Err(Error::unknown("table", name, catalog.tables.iter().map(|table| &table.name)));
                }
                (true, None) => return Err(is_empty(&groups[indexes[0]])),
                (false, _) => catalog.selected.push(own),
            }
        }
        Ok(catalog)
    }
}

impl Source for Files {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        // A try that failed may have left some.
        self.parts.clear();
        let catalog = self.catalog(selections);
        // A header that could not be fetched would have put its file in another table.
        self.store.check_untroubled().and(catalog)
    }

    fn leave_out(&mut self, versions: &BTreeMap<String, String>) {
        if self.settings.may_be_empty {
            self.loaded.clone_from(versions);
        }
    }

    fn recall(&mut self, learnt: &Learnt) {
        self.recalled.clone_from(learnt);
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        self.selector().narrow(names)
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let found = Spec::deserialize(&split.spec)
            .ok()
            .and_then(|spec| Some((self.parts.get(spec.part).filter(|part| part.input.key == spec.file)?, spec.range)));
        let (part, range) =
            found.ok_or_else(|| Error::failed(format!("the split {} is not among these files", split.spec)))?;
        read::read(part, range, cursor, tables, &self.settings)
    }
}
