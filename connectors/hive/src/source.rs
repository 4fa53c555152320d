//! Finds tables by name, and turns their files into splits.

use std::collections::HashMap;

use graphferry_connector::{Address, Catalog, Context, Cursor, Partitions, Reader, Selection, Source, Split};
use graphferry_model::{Error, Result, Table, Type};
use graphferry_stores::{Object, parallel};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::listing::{DataFile, Lister, Place, Span};
use crate::metastore::Metastore;
use crate::options::Settings;
use crate::rows::Output;
use crate::stored::{NANOSECONDS, StoredFile};
use crate::table::{HiveTable, is_view};
use crate::text;

/// Opens `hive://HOST:PORT/DATABASE[/TABLE]` for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let settings = Settings::new(address, context)?;
    let metastore = Metastore::new(&settings);
    Ok(Box::new(Hive { settings, context: context.clone(), metastore, tables: Vec::new(), files: HashMap::new() }))
}

struct Hive {
    settings: Settings,
    context: Context,
    metastore: Metastore,
    tables: Vec<HiveTable>,
    /// By the index of their table.
    files: HashMap<usize, Vec<DataFile>>,
}

/// Where a split is.
#[derive(Serialize, Deserialize)]
struct Spec {
    file: String,
    /// Its index among the table's files. Two partitions can share a folder.
    index: usize,
    span: Span,
}

/// What a file's name or footer says.
#[derive(Default)]
struct Survey {
    spans: Vec<Span>,
    rows: Option<u64>,
    /// The table's columns that it holds in nanoseconds.
    fine: Vec<usize>,
    lacks_zone: bool,
    renamed: Option<String>,
}

impl Hive {
    /// The database and the table that a name stands for.
    fn qualify(&self, name: &str) -> (String, String) {
        let name = name.replace('`', "").to_lowercase();
        let name = match &self.settings.tables[..] {
            [only] if name == "t" => only,
            _ => name.strip_prefix("spark_catalog.").unwrap_or(&name),
        };
        let (database, table) = name.split_once('.').unwrap_or((&self.settings.database, name));
        (database.to_owned(), table.to_owned())
    }

    /// The index of a table, which is fetched the first time.
    fn find(&mut self, name: &str) -> Result<usize> {
        self.context.check_stop()?;
        let (database, name) = self.qualify(name);
        if let Some(index) = self.tables.iter().position(|table| table.database == database && table.name == name) {
            return Ok(index);
        }
        let Some(record) = self.metastore.table(&database, &name)? else {
            return Err(Error::unknown("table", &name, self.names_in(&database)?));
        };
        let doing = format!("cannot read {database}.{name}");
        let table = HiveTable::new((database, name), record, &mut self.metastore, &self.settings);
        self.tables.push(table.map_err(|error| error.context(doing))?);
        Ok(self.tables.len() - 1)
    }

    fn names_in(&mut self, database: &str) -> Result<Vec<String>> {
        let mut names = self.metastore.tables(database)?;
        names.sort();
        if names.is_empty() {
            let known = self.metastore.databases()?;
            return Err(match known.iter().any(|name| name == database) {
                true => Error::usage(format!("the database `{database}` has no tables")),
                false => Error::unknown("database", database, known),
            });
        }
        Ok(names)
    }

    /// The tables that the address stands for, or those of them that the job reads.
    fn everything(&mut self, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let used: Vec<usize> = (0..self.tables.len()).filter(|index| self.tables[*index].wanted.is_some()).collect();
        if !used.is_empty() {
            return Ok(used);
        }
        if !self.settings.tables.is_empty() {
            return self.settings.tables.clone().iter().map(|name| self.find(name)).collect();
        }
        let (database, mut all) = (self.settings.database.clone(), Vec::new());
        for name in self.names_in(&database)? {
            match self.find(&name) {
                Ok(index) => all.push(index),
                Err(_) if self.metastore.table(&database, &name)?.is_some_and(|record| is_view(&record)) => {
                    notes.push(format!("skipped {name}, which is a view"));
                }
                Err(error) => {
                    let others = "to read other tables, list them in the option `tables`";
                    let help =
                        error.help.as_ref().map_or_else(|| others.to_owned(), |help| format!("{help}; {others}"));
                    return Err(error.help(help));
                }
            }
        }
        Ok(all)
    }

    /// Adds a table and the splits of its files.
    fn add(&mut self, index: usize, files: Vec<DataFile>, threads: usize, catalog: &mut Catalog) -> Result<()> {
        let surveys = parallel::try_map(&files, threads, |file| self.survey(&self.tables[index], file))?;
        let table = &mut self.tables[index].table;
        let name = table.name.clone();
        table.rows = surveys.iter().map(|survey| survey.rows).sum();
        surveys.iter().flat_map(|survey| &survey.fine).for_each(|column| table.columns[*column].ty = NANOSECONDS);
        if surveys.iter().any(|survey| survey.lacks_zone) {
            catalog.notes.push(format!("{name}: Parquet times are given in UTC; set `timezone` to the cluster's zone"));
        }
        if let Some(column) = surveys.iter().find_map(|survey| survey.renamed.as_ref()) {
            let words = "which the table lacks; if that was renamed, the new column is null for their rows";
            catalog.notes.push(format!("{name}: some files have a column `{column}`, {words}"));
        }
        for (index, (file, survey)) in files.iter().zip(surveys).enumerate() {
            catalog.versions.insert(file.name.to_string(), file.object.version());
            catalog.splits.extend(survey.spans.into_iter().map(|span| Split {
                tables: vec![name.clone()],
                spec: serde_json::json!(Spec { file: file.name.to_string(), index, span }),
            }));
        }
        let columns: Vec<_> = table.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect();
        catalog.versions.insert(format!("the table {name}"), columns.join(", "));
        catalog.tables.push(table.clone());
        self.files.insert(index, files);
        Ok(())
    }

    fn survey(&self, table: &HiveTable, file: &DataFile) -> Result<Survey> {
        self.context.check_stop()?;
        if let Layout::Text(layout) = &*file.layout {
            return Ok(Survey { spans: text::spans(file, layout)?, ..Survey::default() });
        }
        let columns = table.stored_columns();
        let stored = StoredFile::open(file, columns, self.settings.clock)?;
        let is_fine = |index: &usize| {
            columns[*index].ty == Type::DateTime
                && stored.columns[*index].as_ref().is_some_and(|own| own.ty == NANOSECONDS)
        };
        Ok(Survey {
            spans: stored.spans(),
            rows: Some(stored.rows()),
            fine: (0..columns.len()).filter(is_fine).collect(),
            lacks_zone: stored.lacks_zone(),
            renamed: stored.renamed().map(str::to_owned),
        })
    }
}

impl Source for Hive {
    fn partitions(&mut self, name: Option<&str>) -> Result<Option<Partitions>> {
        let name = match name {
            Some(name) => vec![name.to_owned()],
            None if self.settings.tables.is_empty() => self.names_in(&self.settings.database.clone())?,
            None => self.settings.tables.clone(),
        };
        let [name] = &name[..] else { return Ok(None) };
        let index = self.find(name)?;
        Ok(Some(Partitions { table: self.tables[index].table.clone(), values: self.tables[index].values.clone() }))
    }

    fn prune(&mut self, name: &str, wanted: &[bool]) {
        if let Some(table) = self.tables.iter_mut().find(|table| table.table.name == name) {
            table.wanted = Some(wanted.to_vec());
        }
    }

    fn takes_hive_sql(&self) -> bool {
        true
    }

    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let mut catalog = Catalog { ordered: true, ..Catalog::default() };
        let found = Selection::names(selections)?.into_iter().map(|name| self.find(name));
        let mut found = found.collect::<Result<Vec<_>>>()?;
        if selections.is_empty() {
            found = self.everything(&mut catalog.notes)?;
        }
        let (mut added, mut stores) = (Vec::new(), HashMap::new());
        for &index in &found {
            if added.contains(&index) {
                continue;
            }
            let table = &self.tables[index];
            let doing = format!("cannot read {}.{}", table.database, table.name);
            let (metastore, settings, context) = (&mut self.metastore, &self.settings, &self.context);
            let mut lister = Lister { metastore, settings, context, stores: &mut stores };
            let (files, threads) = (lister.files(table, &mut catalog.notes), lister.threads());
            files
                .and_then(|files| self.add(index, files, threads, &mut catalog))
                .map_err(|error| error.context(doing))?;
            added.push(index);
        }
        let place = |index: &usize| Vec::from_iter(added.iter().position(|added| added == index));
        catalog.selected = found.iter().take(selections.len()).map(place).collect();
        Object::in_order(added.iter().flat_map(|index| &self.files[index]).map(|file| &file.object));
        Ok(catalog)
    }

    fn narrow(&self, names: &[String]) -> Option<Vec<String>> {
        Some(names.to_vec())
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let Some(wanted) = tables.first() else { return Ok(Box::new(std::iter::empty())) };
        let found = || {
            let spec = Spec::deserialize(&split.spec).ok()?;
            let index = self.tables.iter().position(|table| table.table.name == wanted.name)?;
            let file = self.files.get(&index)?.get(spec.index).filter(|file| *file.name == spec.file)?;
            Some((&self.tables[index], file, spec.span, cursor.map(Place::deserialize).transpose().ok()?))
        };
        let (table, file, span, from) =
            found().ok_or_else(|| Error::failed(format!("the split {} is not among the table's files", split.spec)))?;
        let output = Output { table, partition: file.partition, wanted: wanted.clone() };
        let events = match &*file.layout {
            Layout::Text(layout) => text::read(file, layout, span, from, output)?,
            _ => {
                let stored = StoredFile::open(file, table.stored_columns(), self.settings.clock)?;
                stored.read(file, span, from.unwrap_or(span.start), output)
            }
        };
        // Rows of a file that changed must not be handed on, and an early end must not pass for the real one.
        let end = std::iter::once_with(|| file.object.check_at_end()).filter_map(|checked| checked.err().map(Err));
        Ok(Box::new(events.map(|event| file.object.check_unchanged().and(event)).chain(end)))
    }
}
