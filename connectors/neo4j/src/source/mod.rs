//! Reading: a graph by ranges of the server's node ids, or the result of the user's own statement.
//!
//! Neo4j declares no types, so a graph is read twice: once for the [`profile`] of each label, and then for its rows.

mod elements;
mod profile;
mod query;
mod splits;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use graphferry_connector::{Catalog, Chunk, Context, Cursor, Event, Reader, Selection, Source, Split, saved};
use graphferry_model::{Error, Origins, Positions, Result, Role, Table, Unit};
pub use query::Query;
use serde_json::json;

use self::elements::{Group, Keys};
use self::profile::{Profile, Profiler};
use self::splits::{Pages, Place, Stretch};
use crate::schema::{self, Label, Name, quote};
use crate::wire::{Client, Failure, lock};

/// The label of the nodes that have none.
const UNLABELLED: &str = "vertex";

/// A database as a graph.
pub struct Graph {
    client: Client,
    context: Context,
    records: BTreeMap<Name, Label>,
    keys: Keys,
    /// The labels, by the names of their tables.
    labels: BTreeMap<String, Name>,
    /// What `discover` has done, so that another try goes on from there.
    survey: Option<Survey>,
}

struct Survey {
    stretches: Vec<Stretch>,
    /// The indexes of those that are not in the profiles yet.
    due: Mutex<Vec<usize>>,
    profiles: Mutex<BTreeMap<Name, Profile>>,
}

impl Graph {
    pub fn open(client: Client, id_property: Option<String>, context: Context) -> Result<Self> {
        let mut records = schema::records(&client)?;
        // By an id that holds only within its label, a node with other labels would become several vertices.
        for Label { table, storage } in records.values_mut().filter(|label| label.table.role == Role::Vertices) {
            let shared = format!("MATCH (x:{}) WHERE size(labels(x)) > 1 RETURN true LIMIT 1", quote(&table.name));
            if table.ids.is_per_label() && !client.ask::<(bool,)>(&shared, json!({}))?.is_empty() {
                storage.id_property = None;
            }
        }
        let mut names: BTreeSet<Name> = schema::names(&client)?.into_iter().chain(records.keys().cloned()).collect();
        let mut unlabelled = UNLABELLED.to_owned();
        while !names.insert((Role::Vertices, unlabelled.clone())) {
            unlabelled.push('_');
        }
        let mut labels = BTreeMap::new();
        for (role, label) in &names {
            let mut table = label.clone();
            while *role == Role::Edges && names.iter().any(|other| other.1 == table && *other != (*role, label.clone()))
            {
                table.push_str("_edges");
            }
            labels.insert(table, (*role, label.clone()));
        }
        let keys = Keys::new(&records, id_property, unlabelled);
        Ok(Self { client, context, records, keys, labels, survey: None })
    }

    fn select<'a>(&self, name: &'a str) -> Result<&'a str> {
        self.labels.get(name).map(|_| name).ok_or_else(|| Error::unknown("label", name, self.labels.keys()))
    }

    /// Reads the stretches that are due, on several threads.
    fn profile(&self, survey: &Survey) -> Result<()> {
        let work = || {
            loop {
                let Some(index) = lock(&survey.due).pop() else { return Ok(()) };
                let found = self.profile_stretch(&survey.stretches[index]);
                for (name, profile) in found.inspect_err(|_| lock(&survey.due).push(index))? {
                    lock(&survey.profiles).entry(name).or_default().merge(profile);
                }
            }
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> =
                (1..self.context.threads.min(survey.stretches.len())).map(|_| scope.spawn(work)).collect();
            let join = |thread: std::thread::ScopedJoinHandle<Result<()>>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            let own = work();
            threads.into_iter().map(join).fold(own, Result::and)
        })
    }

    fn profile_stretch(&self, stretch: &Stretch) -> Result<Vec<(Name, Profile)>> {
        let names: Vec<Name> = stretch.labels.iter().map(|label| (stretch.role, label.clone())).collect();
        let mut profilers: Vec<_> = names.iter().map(|name| Profiler::new(self.records.get(name))).collect();
        let labels: Vec<&str> = stretch.labels.iter().map(String::as_str).collect();
        let mut pages = Pages::open(&self.client, stretch, &labels, &self.keys, None)?;
        while let Some(page) = pages.next()? {
            self.context.check_stop()?;
            let groups = Group::split(&page, stretch.role, &labels, &self.keys).ok_or_else(Failure::garbled)?;
            profilers.iter_mut().zip(&groups).for_each(|(profiler, group)| profiler.add(group));
        }
        Ok(names.into_iter().zip(profilers.into_iter().map(|profiler| profiler.profile)).collect())
    }
}

impl Source for Graph {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let selected: Vec<&str> =
            Selection::names(selections)?.into_iter().map(|name| self.select(name)).collect::<Result<_>>()?;
        let is_wanted = |table: &str| selections.is_empty() || selected.contains(&table);
        let mut wanted: Vec<(&String, &Name)> = self.labels.iter().filter(|(table, _)| is_wanted(table)).collect();
        wanted.sort_by_key(|(_, name)| *name);
        let survey = match self.survey.take() {
            Some(survey) => survey,
            None => {
                let names = wanted.iter().map(|(_, name)| *name);
                let vertices: Vec<_> =
                    names.clone().filter(|name| name.0 == Role::Vertices).map(|name| &name.1).collect();
                self.keys.span(&self.client, &vertices)?;
                let stretches = splits::stretches(&self.client, names, &self.keys, &self.context)?;
                Survey { due: Mutex::new((0..stretches.len()).rev().collect()), stretches, profiles: Mutex::default() }
            }
        };
        let indexes = match self.profile(&survey).and_then(|()| schema::indexes(&self.client)) {
            Ok(indexes) => indexes,
            Err(error) => {
                self.survey = Some(survey);
                return Err(error);
            }
        };

        let mut catalog = Catalog { store: Some(self.client.store.clone()), ..Catalog::default() };
        let mut profiles = lock(&survey.profiles);
        for (table, name) in wanted {
            let (profile, record) = (profiles.remove(name).unwrap_or_default(), self.records.get(name));
            if profile.rows > 0 || record.is_some() || !selections.is_empty() {
                profile.describe(table, name, record, &self.keys, &indexes, &mut catalog);
            }
        }
        catalog.exact = self.keys.are_global();
        let index = |name: &str| catalog.tables.iter().position(|table| table.name == name);
        catalog.selected = selected.iter().map(|name| index(name).into_iter().collect()).collect();
        for stretch in &survey.stretches {
            let is_in =
                |table: &&Table| table.role == stretch.role && stretch.labels.iter().any(|it| it == table.label());
            let tables = catalog.tables.iter().filter(is_in).map(|table| table.name.clone()).collect();
            catalog.splits.push(Split { tables, spec: json!(stretch) });
        }
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        let is_named = |table: &str, label: &str| {
            names.iter().any(|name| [table, label].iter().any(|own| own.to_lowercase() == name.to_lowercase()))
        };
        Some(self.labels.iter().filter(|(table, (_, label))| is_named(table, label)).map(|it| it.0.clone()).collect())
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let stretch: Stretch = saved(&split.spec)?;
        let after: Option<Place> = cursor.map(saved).transpose()?;
        let tables = tables.to_vec();
        let mut pages = Pages::open(&self.client, &stretch, &labels(&tables), &self.keys, after)?;
        let mut next = move || -> Result<Option<Event>> {
            let Some(page) = pages.next()? else { return Ok(None) };
            let groups =
                Group::split(&page, stretch.role, &labels(&tables), &self.keys).ok_or_else(Failure::garbled)?;
            let filled = groups.iter().enumerate().filter(|(_, group)| !group.elements.is_empty());
            let chunks = filled.map(|(index, group)| {
                let table = &tables[index];
                let positions = Positions::Each(group.elements.iter().map(|element| element.id as u64).collect());
                let origins = Origins { name: table.name.as_str().into(), unit: Unit::Offset, positions };
                let rows = batch(table, group.elements.len(), group.columns(table))?;
                Ok(Chunk { table: index, rows, origins, bad: Vec::new() })
            });
            Ok(Some(Event::Rows { chunks: chunks.collect::<Result<_>>()?, cursor: json!(pages.place) }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}

fn labels(tables: &[Table]) -> Vec<&str> {
    tables.iter().map(Table::label).collect()
}

/// Rows from their columns, of which those are `None` whose values no longer have the type that was found.
fn batch(table: &Table, rows: usize, columns: Vec<Option<ArrayRef>>) -> Result<RecordBatch> {
    let columns = table.columns.iter().zip(columns).map(|(column, array)| {
        array.ok_or_else(|| {
            let (name, ty) = (&column.name, &column.ty);
            Error::failed(format!(
                "`{name}` of `{}` has gained a value that is no {ty} since the run began",
                table.name
            ))
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(table.schema(), columns.collect::<Result<_>>()?, &options)?)
}

/// Packed records, a few megabytes at most.
#[derive(Default)]
struct Page {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Page {
    const ROWS: usize = 8192;
    const BYTES: usize = 1 << 20;

    fn push(&mut self, record: &[u8]) {
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len());
    }

    fn is_full(&self) -> bool {
        self.ends.len() >= Self::ROWS || self.bytes.len() >= Self::BYTES
    }

    fn records(&self) -> impl Iterator<Item = &[u8]> {
        [&0].into_iter().chain(&self.ends).zip(&self.ends).map(|(start, end)| &self.bytes[*start..*end])
    }
}
