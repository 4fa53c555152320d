//! Reading a bundle: a table for each label, and a split for each row group.

use std::collections::HashMap;
use std::sync::Arc;

use graphferry_connector::{Address, Catalog, Chunk, Context, Cursor, Event, Reader, Selection, Source, Split, saved};
use graphferry_files::columnar::ColumnarFile;
use graphferry_model::{Error, Origins, Positions, Result, Table, Unit};
use serde::Deserialize;
use serde_json::json;

use crate::manifest::Part;
use crate::stored::{Location, Stored};

/// Opens a bundle for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let location = Location::new(address, context)?;
    let stored = location.load()?;
    if stored.version.is_none() {
        return Err(Error::usage(format!("there is no bundle at {}", location.name)));
    }
    Ok(Box::new(BundleSource { name: location.name, stored, files: HashMap::new(), context: context.clone() }))
}

struct BundleSource {
    name: String,
    stored: Stored,
    /// The files of the discovered tables, by path.
    files: HashMap<String, (Part, ColumnarFile)>,
    context: Context,
}

#[derive(Deserialize)]
struct Spec {
    file: String,
    group: usize,
}

impl BundleSource {
    /// A table for each label. Edges that share their label with vertices get a name of their own.
    fn tables(&self) -> Vec<Table> {
        let labels = &self.stored.manifest.labels;
        let mut tables: Vec<Table> = labels.iter().map(|label| label.table.clone()).collect();
        Table::name_apart(&mut tables);
        // The text that a type was once inferred from is gone.
        tables.iter_mut().flat_map(|table| &mut table.columns).for_each(|column| column.inferred = false);
        tables
    }

    fn add_splits(&mut self, label: usize, table: &Table, splits: &mut Vec<Split>) -> Result<()> {
        for part in &self.stored.manifest.labels[label].files {
            self.context.check_stop()?;
            let file = self.stored.open(part, &table.columns)?;
            splits.extend((0..file.groups().len()).map(|group| Split {
                tables: vec![table.name.clone()],
                spec: json!({ "file": part.path, "group": group }),
            }));
            self.files.insert(part.path.clone(), (part.clone(), file));
        }
        Ok(())
    }
}

impl Source for BundleSource {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let tables = self.tables();
        let select = |name| {
            let unknown = || Error::unknown("label", name, tables.iter().map(|table| &table.name));
            Ok(vec![tables.iter().position(|table| table.name == name).ok_or_else(unknown)?])
        };
        let chosen = Selection::names(selections)?.into_iter().map(select).collect::<Result<Vec<_>>>()?;
        let mut catalog = Catalog { ordered: true, ..Catalog::default() };
        let mut links = tables.iter().flat_map(|table| &table.links);
        catalog.dangling_is_legal = links.any(|link| link.from.is_none() || link.to.is_none());
        let wanted = catalog.select(&chosen, 0..tables.len());
        catalog.versions.extend(self.stored.version.clone().map(|version| (self.name.clone(), version)));
        self.stored.find(wanted.iter().flat_map(|&label| &self.stored.manifest.labels[label].files))?;
        for label in wanted {
            self.add_splits(label, &tables[label], &mut catalog.splits)?;
            catalog.tables.push(tables[label].clone());
        }
        Ok(catalog)
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let Some(table) = tables.first() else { return Ok(Box::new(std::iter::empty())) };
        let foreign = || Error::failed(format!("{} has no split {}", self.name, split.spec));
        let Spec { file, group } = saved(&split.spec)?;
        let (part, file) = self.files.get(&file).ok_or_else(foreign)?;
        let before: u64 = file.groups().iter().take(group).sum();
        let mut done: u64 = cursor.map_or(Ok(0), saved)?;
        let name: Arc<str> = self.stored.name_of(part).into();
        Ok(Box::new(self.stored.read(part, file, group, done, &table.columns)?.map(move |rows| {
            let rows = rows?;
            let origins =
                Origins { name: name.clone(), unit: Unit::Row, positions: Positions::From(before + done + 1) };
            done += rows.num_rows() as u64;
            Ok(Event::Rows { chunks: vec![Chunk { table: 0, rows, origins, bad: Vec::new() }], cursor: done.into() })
        })))
    }
}
