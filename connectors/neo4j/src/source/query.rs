//! The result of the user's own statement, as one table.
//!
//! A statement need not give the same rows twice, nor in the same order. So it runs once, and its records go to a
//! file, which all readings and a resume use.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use graphferry_connector::{Catalog, Chunk, Context, Cursor, Event, Reader, Selection, Source, Split, saved};
use graphferry_model::{Column, Error, Origins, Positions, Result, Role, Table, Unit};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Page, batch};
use crate::schema::Storage;
use crate::values::{Form, Shape, decode};
use crate::wire::{Client, Failure, Unpack, packed};

const TABLE: &str = "result";
/// The files' names carry the version of their format. Each record is after its length, in four bytes.
const RECORDS: &str = "result-1.records";
const SUMMARY: &str = "result-1.json";
const SPLIT_BYTES: u64 = 16 << 20;

pub struct Query {
    client: Client,
    cypher: String,
    context: Context,
    /// The names of all columns.
    columns: Vec<String>,
}

/// Written once the records are complete.
#[derive(Serialize, Deserialize)]
struct Summary {
    table: Table,
    /// Where each split starts, and where the last ends.
    bounds: Vec<Place>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Place {
    byte: u64,
    row: u64,
}

impl Query {
    pub fn new(client: Client, cypher: String, context: Context) -> Self {
        Self { client, cypher, context, columns: Vec::new() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.context.work_dir.join(name)
    }

    fn run(&self) -> Result<Summary> {
        let blame = |failure: Failure| Error::from(failure).context("option `cypher`");
        let mut session = self.client.session()?;
        let names = session.run(&self.cypher, &packed(&json!({}))).map_err(blame)?;
        let path = self.path(RECORDS);
        let unwritable = |cause| Error::io("write", &path, cause);
        let file = fs::create_dir_all(&self.context.work_dir).and_then(|()| File::create(&path)).map_err(unwritable)?;
        let mut file = BufWriter::new(file);
        let mut shapes = vec![Shape::default(); names.len()];
        let (mut end, mut bounds) = (Place::default(), vec![Place::default()]);
        while let Some(record) = session.record().map_err(blame)? {
            self.context.check_stop()?;
            let values = fields(record).filter(|values| values.len() == names.len()).ok_or_else(Failure::garbled)?;
            shapes.iter_mut().zip(values).for_each(|(shape, value)| shape.add(value));
            let length = (record.len() as u32).to_be_bytes();
            file.write_all(&length).and_then(|()| file.write_all(record)).map_err(unwritable)?;
            if end.byte >= bounds.len() as u64 * SPLIT_BYTES {
                bounds.push(end);
            }
            end = Place { byte: end.byte + (length.len() + record.len()) as u64, row: end.row + 1 };
        }
        bounds.push(end);

        let mut table = Table { rows: Some(end.row), ..Table::new(TABLE, Role::Rows, Vec::new()) };
        let mut storage = Storage::default();
        for (name, Form { ty, native }) in names.into_iter().zip(shapes.iter().map(Shape::form)) {
            storage.natives.extend(native.map(|native| (name.clone(), native)));
            table.columns.push(Column::new(name, ty));
        }
        storage.attach_to(&mut table);
        let summary = Summary { table, bounds };
        file.flush().and_then(|()| file.get_ref().sync_all()).map_err(unwritable)?;
        let path = self.path(SUMMARY);
        fs::write(&path, json!(summary).to_string()).map_err(|cause| Error::io("write", &path, cause))?;
        Ok(summary)
    }

    fn chunk(&self, page: &Page, table: &Table, first_row: u64) -> Result<Chunk> {
        let mut columns = vec![Vec::with_capacity(page.ends.len()); self.columns.len()];
        for record in page.records() {
            let values = fields(record).filter(|values| values.len() == columns.len()).ok_or_else(Failure::garbled)?;
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        let storage = Storage::of(table);
        let array = |column: &Column| {
            decode(&columns[self.columns.iter().position(|name| *name == column.name)?], &storage.form(column))
        };
        let rows = batch(table, page.ends.len(), table.columns.iter().map(array).collect())?;
        let origins = Origins { name: TABLE.into(), unit: Unit::Offset, positions: Positions::From(first_row) };
        Ok(Chunk { table: 0, rows, origins, bad: Vec::new() })
    }
}

fn fields(record: &[u8]) -> Option<Vec<&[u8]>> {
    let mut record = Unpack(record);
    (0..record.list()?).map(|_| record.raw()).collect()
}

/// Reads records from `place` on, and moves that.
fn read_page(file: &mut impl Read, place: &mut Place, end: Place) -> io::Result<Page> {
    let (mut page, mut length, mut record) = (Page::default(), [0; 4], Vec::new());
    while place.row < end.row && !page.is_full() {
        file.read_exact(&mut length)?;
        record.resize(u32::from_be_bytes(length) as usize, 0);
        file.read_exact(&mut record)?;
        page.push(&record);
        *place = Place { byte: place.byte + (length.len() + record.len()) as u64, row: place.row + 1 };
    }
    Ok(page)
}

impl Source for Query {
    /// It has one table, whatever a job calls it.
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let earlier = fs::read(self.path(SUMMARY)).ok().and_then(|summary| serde_json::from_slice(&summary).ok());
        let Summary { table, bounds } = earlier.map_or_else(|| self.run(), Ok)?;
        self.columns = table.columns.iter().map(|column| column.name.clone()).collect();
        let split = |bounds: &[Place]| Split { tables: vec![TABLE.to_owned()], spec: json!(bounds) };
        Ok(Catalog {
            tables: vec![table],
            selected: vec![vec![0]; selections.len()],
            splits: bounds.windows(2).map(split).collect(),
            ordered: true,
            ..Catalog::default()
        })
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let Some(table) = tables.first().cloned() else { return Ok(Box::new(std::iter::empty())) };
        let [start, end]: [Place; 2] = saved(&split.spec)?;
        let mut place = cursor.map_or(Ok(start), saved)?;
        let unreadable = |cause| Error::io("read", &self.path(RECORDS), cause);
        let mut file = BufReader::new(File::open(self.path(RECORDS)).map_err(unreadable)?);
        file.seek(SeekFrom::Start(place.byte)).map_err(unreadable)?;
        Ok(Box::new(std::iter::from_fn(move || {
            let first_row = Some(place.row).filter(|row| *row < end.row)?;
            let page = read_page(&mut file, &mut place, end).map_err(unreadable);
            let chunk = page.and_then(|page| self.chunk(&page, &table, first_row));
            Some(chunk.map(|chunk| Event::Rows { chunks: vec![chunk], cursor: json!(place) }))
        })))
    }
}
