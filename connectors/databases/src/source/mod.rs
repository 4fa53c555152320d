//! Any database as a source.

mod ranges;
mod relation;
mod scan;

use std::collections::HashSet;
use std::num::NonZeroU16;
use std::sync::Arc;

use graphferry_connector::{Catalog, Context, Cursor, Options, Reader, Selection, Source, Split, saved};
use graphferry_model::{Error, IdRule, Result, Table, column};
use parking_lot::Mutex;

use self::ranges::Range;
use self::relation::Relation;
use crate::database::{Database, Entry, ONLY, Session};
use crate::sink::RECEIPTS;

/// The name of a query's result.
const QUERY: &str = "query";

/// The options that all databases have as sources.
struct Settings {
    /// What to read if the job does not say.
    selections: Vec<Selection>,
    filter: Option<String>,
    split_by: Option<String>,
    splits: Option<NonZeroU16>,
    snapshot: bool,
    number_repeats: bool,
}

/// A database, and its sessions that are not in use.
struct Pool {
    database: Box<dyn Database>,
    idle: Mutex<Vec<Box<dyn Session>>>,
}

struct DatabaseSource {
    pool: Arc<Pool>,
    settings: Settings,
    context: Context,
    relations: Vec<Relation>,
}

/// A database as a source. It takes the options that the database's own module has left.
pub fn open(database: impl Database + 'static, mut options: Options, context: &Context) -> Result<Box<dyn Source>> {
    let tables = options.take::<String>("table")?;
    let tables = tables.iter().flat_map(|names| names.split(',')).map(|name| Selection::Table(name.trim().to_owned()));
    let settings = Settings {
        selections: tables.chain(options.take("query")?.map(Selection::Query)).collect(),
        filter: options.take("where")?,
        split_by: options.take("split_by")?,
        splits: options.take("splits")?,
        snapshot: options.take("snapshot")?.unwrap_or(true),
        number_repeats: options.take("number_repeats")?.unwrap_or(false),
    };
    options.finish()?;
    let pool = Arc::new(Pool { database: Box::new(database), idle: Mutex::default() });
    Ok(Box::new(DatabaseSource { pool, settings, context: context.clone(), relations: Vec::new() }))
}

impl DatabaseSource {
    /// Describes what a selection names, unless that was done, and gives its index.
    fn select(&mut self, session: &mut dyn Session, entries: &[Entry], selection: &Selection) -> Result<usize> {
        let place = |name: &str| self.relations.iter().position(|relation| relation.table.name == name);
        // A job names the query of its address as it does a table.
        let is_own = *selection == Selection::Table(QUERY.to_owned()) && Entry::find(entries, QUERY).is_none();
        let own_query = self.settings.selections.iter().find(|own| is_own && matches!(own, Selection::Query(_)));
        let relation = match own_query.unwrap_or(selection) {
            Selection::Table(name) => {
                let unknown = || Error::unknown("table", name, entries.iter().map(|entry| &entry.name));
                let entry = Entry::find(entries, name).ok_or_else(unknown)?;
                if let Some(known) = place(&entry.name) {
                    return Ok(known);
                }
                let relation = Relation::of_table(session, entry);
                let mut relation = relation.map_err(|error| error.context(format!("cannot read `{name}`")))?;
                // Tables that refer to each other count their keys apart, whether or not those overlap today.
                let mut beside = entries.iter().filter(|other| other.is_listed || other.schema == entry.schema);
                let is_export = relation.table.columns.iter().any(|column| column::is_reserved(&column.name));
                if !is_export && beside.any(|other| !other.foreign_keys.is_empty()) {
                    relation.table.ids = IdRule::PerLabel;
                }
                relation
            }
            Selection::Query(sql) => {
                let mut names =
                    std::iter::once(QUERY.to_owned()).chain((2..).map(|number| format!("{QUERY}_{number}")));
                let is_free = |name: &String| place(name).is_none() && !entries.iter().any(|entry| entry.name == *name);
                let numbered = if self.settings.number_repeats { Relation::numbered(session, sql)? } else { None };
                Relation::of_query(session, names.find(is_free).unwrap_or_default(), numbered.as_ref().unwrap_or(sql))?
            }
        };
        self.relations.push(relation);
        Ok(self.relations.len() - 1)
    }
}

impl Source for DatabaseSource {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let pool = self.pool.clone();
        let mut session = pool.database.connect()?;
        let mut entries = session.entries()?;
        entries.retain(|entry| !entry.local.starts_with(RECEIPTS));
        // Many small splits are read in parallel and still come in order. A few large ones would wait for each other.
        let ordered = self.settings.split_by.is_none() && self.settings.splits.is_none();
        let mut catalog = Catalog { ordered, store: session.store()?, ..Catalog::default() };

        let mut wanted = if selections.is_empty() { self.settings.selections.clone() } else { selections.to_vec() };
        if wanted.is_empty() {
            wanted = parents_first(&entries).into_iter().map(|entry| Selection::Table(entry.name.clone())).collect();
            catalog.notes.extend(other_schemas(&entries));
        }
        if wanted.is_empty() {
            let error = Error::usage("the database has no tables that this user can see");
            return Err(Error { help: catalog.notes.pop(), ..error });
        }
        include_heirs(&mut entries, &wanted);
        for selection in &wanted {
            self.context.check_stop()?;
            let index = self.select(&mut *session, &entries, selection)?;
            catalog.selected.extend((!selections.is_empty()).then(|| vec![index]));
        }
        if let Some(name) = &self.settings.split_by
            && !self.relations.iter().any(|relation| relation.field(name).is_some())
        {
            let known = self.relations.iter().flat_map(|relation| &relation.table.columns).map(|column| &column.name);
            return Err(Error::unknown("column", name, known).context("option `split_by`"));
        }
        for relation in &self.relations {
            self.context.check_stop()?;
            let name = &relation.table.name;
            let ranges = ranges::cut(&*pool.database, &mut *session, relation, &self.settings)
                .map_err(|error| error.context(format!("cannot read `{name}`")))?;
            let split = |range| Split { tables: vec![name.clone()], spec: serde_json::json!(range) };
            catalog.splits.extend(ranges.into_iter().map(split));
            catalog.tables.push(relation.table.clone());
            let version = relation.entry.as_ref().and_then(|entry| entry.version.clone());
            catalog.versions.extend(version.map(|version| (format!("the database of `{name}`"), version)));
        }
        drop(session);

        if self.settings.snapshot && catalog.splits.len() > 1 {
            let is_all_tables = self.relations.iter().all(|relation| relation.entry.is_some());
            let is_read = |entry: &&Entry| match is_all_tables {
                true => self.relations.iter().any(|relation| relation.table.name == entry.name),
                false => entry.is_listed,
            };
            let tables: Vec<&Entry> = entries.iter().filter(is_read).collect();
            let from: Vec<&str> = self.relations.iter().map(|relation| &*relation.from).collect();
            let snapshot = pool.database.snapshot(self.context.threads.min(catalog.splits.len()), &from, &tables)?;
            catalog.notes.extend(snapshot.note);
            *pool.idle.lock() = snapshot.sessions;
        }
        Ok(catalog)
    }

    fn runs_queries(&self) -> bool {
        true
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let Some(wanted) = tables.first() else { return Ok(Box::new(std::iter::empty())) };
        let (range, place): (Range, _) = (saved(&split.spec)?, cursor.map(saved).transpose()?);
        let relation = self.relations.iter().find(|relation| relation.table.name == wanted.name);
        let relation = relation.ok_or_else(|| Error::failed(format!("`{}` was not discovered", wanted.name)))?;
        scan::start(self, relation, &range, place.unwrap_or_default(), wanted)
    }
}

/// The listed tables, each after those that it refers to, so that another database can take them in that order.
fn parents_first(entries: &[Entry]) -> Vec<&Entry> {
    let mut waiting: Vec<&Entry> = entries.iter().filter(|entry| entry.is_listed).collect();
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let names: HashSet<&String> = waiting.iter().map(|entry| &entry.name).collect();
        let is_ready = |entry: &&Entry| {
            entry.foreign_keys.iter().all(|key| key.table == entry.name || !names.contains(&key.table))
        };
        let (mut ready, mut rest): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(is_ready);
        if ready.is_empty() {
            // Tables that refer to each other have no right order.
            ready.push(rest.remove(0));
        }
        ordered.append(&mut ready);
        waiting = rest;
    }
    ordered
}

/// Lets a table have the rows of those that inherit from it, unless some of them are read by themselves.
fn include_heirs(entries: &mut [Entry], wanted: &[Selection]) {
    let name = |selection: &Selection| match selection {
        Selection::Table(name) => Some(Entry::find(entries, name)?.name.clone()),
        Selection::Query(_) => None,
    };
    let read: HashSet<String> = wanted.iter().filter_map(name).collect();
    for entry in entries.iter_mut().filter(|entry| !entry.heirs.is_empty()) {
        if !entry.heirs.iter().any(|heir| read.contains(heir)) {
            entry.from = entry.from.trim_start_matches(ONLY).to_owned();
            // It is unique only among the table's own rows.
            entry.primary_key.clear();
        }
    }
}

/// Says which schemas a copy of everything leaves out.
fn other_schemas(entries: &[Entry]) -> Option<String> {
    let is_read = |schema: &str| entries.iter().any(|entry| entry.is_listed && entry.schema == schema);
    let mut schemas: Vec<&str> = entries
        .iter()
        .filter(|entry| entry.is_table && entry.name != entry.local)
        .map(|entry| &*entry.schema)
        .collect();
    schemas.dedup();
    schemas.retain(|schema| !is_read(schema));
    (!schemas.is_empty()).then(|| format!("other schemas are read only if named: ?schema={}", schemas.join(",")))
}
