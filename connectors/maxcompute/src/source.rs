//! Finds the tables, their partitions and their ranges.

use std::collections::{BTreeMap, HashMap};

use graphferry_connector::{Address, Catalog, Context, Cursor, Reader, Selection, Source, Split, saved};
use graphferry_model::{Column, Error, Result, Role, Table};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::options::{self, Scope, checked_name};
use crate::partitions::Partition;
use crate::scan::Scan;
use crate::types::Kind;
use crate::wire::rest::Schema;
use crate::wire::{Client, START_AGAIN};

/// A partition is cut into about this many splits, unless that gives them fewer or more records than these.
const SPLITS: u64 = 64;
const SPLIT_RECORDS: (u64, u64) = (100_000, 5_000_000);
/// How many sessions are opened at once.
const OPENING: usize = 8;

/// Opens `maxcompute://ACCESS_ID@HOST/PROJECT[/TABLE]` for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let (location, scope) = options::parse(address, context)?;
    let client = Client::new(location, context);
    Ok(Box::new(MaxCompute { client, scope, layouts: HashMap::new(), snapshots: Mutex::default() }))
}

struct MaxCompute {
    client: Client,
    scope: Scope,
    layouts: HashMap<String, Layout>,
    /// By table and partition, so that a discovery which is tried again keeps the sessions that it has.
    snapshots: Mutex<HashMap<(String, Partition), Snapshot>>,
}

/// The columns of a table.
pub struct Layout {
    /// Those that are downloaded, whichever are wanted, since any can make a row bad. Never none.
    pub stored: Vec<(String, Kind)>,
    pub table: Table,
    definition: String,
}

/// A session, and the state of its partition.
#[derive(Clone)]
struct Snapshot {
    session: String,
    records: u64,
    modified: Option<i64>,
}

/// A split.
#[derive(Serialize, Deserialize)]
pub struct Range {
    pub table: String,
    pub partition: Partition,
    pub start: u64,
    pub end: u64,
    /// Positions hold only in this one: the service promises no order of records from one session to the next.
    pub session: String,
}

impl Range {
    pub fn name(&self) -> String {
        name_of(&self.table, &self.partition)
    }
}

fn name_of(table: &str, partition: &Partition) -> String {
    format!("{table}/{partition}").trim_end_matches('/').to_owned()
}

impl Source for MaxCompute {
    fn takes_hive_sql(&self) -> bool {
        self.scope.takes_hive_sql
    }

    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let mut names: Vec<String> = Selection::names(selections)?.into_iter().map(str::to_owned).collect();
        if names.is_empty() {
            let help = "end the address in /PROJECT/TABLE, or give each mapping of a job its `table`";
            names.push(self.scope.table.clone().ok_or_else(|| Error::usage("this address names no table").help(help))?);
        }
        let mut catalog = Catalog::default();
        for name in names {
            let name = checked_name("table", &name)?;
            let known = catalog.tables.iter().position(|table| table.name == name);
            catalog.selected.push(vec![known.unwrap_or(catalog.tables.len())]);
            if known.is_none() {
                self.add_table(name, &mut catalog)?;
            }
        }
        catalog.selected.truncate(selections.len());
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        Some(names.to_vec())
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let range: Range = saved(&split.spec)?;
        let start = cursor.map_or(Ok(range.start), saved)?;
        let Some(wanted) = tables.first().filter(|_| start < range.end) else {
            return Ok(Box::new(std::iter::empty()));
        };
        let layout = &self.layouts[&range.table];
        let columns: Vec<&str> = layout.stored.iter().map(|(name, _)| name.as_str()).collect();
        let range = Range { start, ..range };
        let download = self.client.download(&range, &columns.join(",")).map_err(|error| error.context(range.name()))?;
        Ok(Box::new(Scan::new(download, range, layout, wanted.clone(), &self.client.context)))
    }
}

impl MaxCompute {
    fn add_table(&mut self, name: String, catalog: &mut Catalog) -> Result<()> {
        let schema = self.client.schema(&name)?;
        let layout = self.layout(&name, &schema)?;
        let partitions = self.chosen_partitions(&name, &schema)?;
        if !schema.partition_keys.is_empty() {
            catalog.notes.push(format!("{name}: partitions to read: {}", partitions.len()));
        }
        let mut table = Table { rows: Some(0), ..layout.table.clone() };
        for group in partitions.chunks(OPENING) {
            let snapshots: Vec<Result<Snapshot>> = std::thread::scope(|scope| {
                let (this, layout) = (&*self, &layout);
                let open = |(partition, modified): &(Partition, _)| this.snapshot(layout, partition, *modified);
                let threads: Vec<_> = group.iter().map(|listed| scope.spawn(move || open(listed))).collect();
                threads.into_iter().map(|thread| thread.join().expect("opening a session does not panic")).collect()
            });
            for ((partition, _), snapshot) in group.iter().zip(snapshots) {
                let Snapshot { session, records, modified } = snapshot?;
                table.rows = table.rows.map(|rows| rows + records);
                catalog.versions.insert(name_of(&name, partition), format!("{records} {modified:?}"));
                let usual = (records / SPLITS).clamp(SPLIT_RECORDS.0, SPLIT_RECORDS.1);
                let size = self.scope.split_rows.map_or(usual, u64::from);
                catalog.splits.extend((0..records).step_by(size as usize).map(|start| {
                    let (table, partition, session) = (name.clone(), partition.clone(), session.clone());
                    let range =
                        Range { table, partition, start, end: records.min(start.saturating_add(size)), session };
                    Split { tables: vec![name.clone()], spec: json!(range) }
                }));
            }
        }
        catalog.versions.insert(format!("the schema of {name}"), layout.definition.clone());
        catalog.tables.push(table);
        self.layouts.insert(name, layout);
        Ok(())
    }

    fn layout(&self, name: &str, schema: &Schema) -> Result<Layout> {
        if schema.is_virtual_view {
            return Err(Error::usage(format!("`{name}` is a view, which Tunnel cannot download"))
                .help("save it as a table first: CREATE TABLE … AS SELECT"));
        }
        let all = || schema.columns.iter().chain(&schema.partition_keys);
        let find = |wanted: &String| {
            let unknown =
                || Error::unknown("column", wanted, all().map(|column| &column.name)).context(format!("`{name}`"));
            all().find(|column| column.name.eq_ignore_ascii_case(wanted)).ok_or_else(unknown)
        };
        let chosen: Vec<_> = match &self.scope.columns {
            Some(names) => names.iter().map(find).collect::<Result<_>>()?,
            None => all().collect(),
        };
        let kind = |column: &crate::wire::rest::Column| {
            Kind::parse(&column.ty, self.scope.nanos).ok_or_else(|| {
                Error::usage(format!("`{name}.{}` has the type {}, which cannot be read", column.name, column.ty))
                    .help("name the other columns: columns=A,B")
            })
        };
        let mut table = Table::new(name, Role::Rows, Vec::new());
        for column in chosen {
            if table.column(&column.name).is_none() {
                table.columns.push(Column::new(&column.name, kind(column)?.ty()));
            }
        }
        let mut stored: Vec<_> = schema.columns.iter().filter(|column| table.column(&column.name).is_some()).collect();
        if stored.is_empty() {
            // Asked for no columns, the service gives all.
            stored.extend(schema.columns.first());
        }
        let stored =
            stored.into_iter().map(|column| Ok((column.name.clone(), kind(column)?))).collect::<Result<_>>()?;
        Ok(Layout { stored, table, definition: definition(schema) })
    }

    fn chosen_partitions(&self, table: &str, schema: &Schema) -> Result<Vec<(Partition, Option<i64>)>> {
        let (patterns, keys) = (&self.scope.partitions, || schema.partition_keys.iter().map(|key| &key.name));
        let mut columns = patterns.iter().flat_map(|pattern| pattern.columns());
        if let Some(name) = columns.find(|name| !keys().any(|key| key.eq_ignore_ascii_case(name))) {
            return Err(match schema.partition_keys.is_empty() {
                true => Error::usage(format!("`{table}` has no partitions")).help("leave out the option `partition`"),
                false => Error::unknown("partition column", name, keys()).context(format!("`{table}`")),
            });
        }
        if schema.partition_keys.is_empty() {
            return Ok(vec![(Partition::default(), schema.last_modified_time)]);
        }
        let mut all = self.client.partitions(table)?;
        let unmatched = patterns.iter().find(|pattern| !all.iter().any(|(partition, _)| pattern.matches(partition)));
        if let Some(pattern) = unmatched.filter(|_| !self.scope.allows_no_partition) {
            let last = all.last().map_or("it has none".to_owned(), |(last, _)| format!("its last is `{last}`"));
            return Err(Error::usage(format!("no partition of `{table}` matches `{}`; {last}", pattern.text))
                .help("allow_no_partition=true takes that as no rows"));
        }
        all.retain(|(partition, _)| patterns.is_empty() || patterns.iter().any(|pattern| pattern.matches(partition)));
        Ok(all)
    }

    /// A session on a partition that last changed at `modified`.
    fn snapshot(&self, layout: &Layout, partition: &Partition, modified: Option<i64>) -> Result<Snapshot> {
        let key = (layout.table.name.clone(), partition.clone());
        if let Some(known) = self.snapshots.lock().get(&key).filter(|known| known.modified == modified) {
            return Ok(known.clone());
        }
        let session = self.client.open_session(&key.0, partition)?;
        let Some((records, schema)) = session.records.zip(session.schema) else {
            return Err(Error::failed(format!("the download session of `{}` has no count or schema", key.0)));
        };
        let is_there = |(name, kind): &(String, Kind)| {
            schema
                .columns
                .iter()
                .any(|own| own.name == *name && Kind::parse(&own.ty, self.scope.nanos).as_ref() == Some(kind))
        };
        if let Some((name, _)) = layout.stored.iter().find(|column| !is_there(column)) {
            let message =
                format!("the column `{name}` of {} has changed since the run began", name_of(&key.0, partition));
            return Err(Error::failed(message).help(START_AGAIN));
        }
        let snapshot = Snapshot { session: session.id, records, modified };
        self.snapshots.lock().insert(key, snapshot.clone());
        Ok(snapshot)
    }
}

fn definition(schema: &Schema) -> String {
    let columns = schema.columns.iter().chain(&schema.partition_keys);
    json!(columns.map(|column| (&column.name, &column.ty)).collect::<BTreeMap<_, _>>()).to_string()
}
