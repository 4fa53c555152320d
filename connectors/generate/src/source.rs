//! The table, its splits and its batches.

use std::collections::BTreeMap;

use arrow::array::{RecordBatch, RecordBatchOptions};
use fastrand::Rng;
use graphferry_connector::{Address, Catalog, Chunk, Context, Cursor, Event, Reader, Selection, Source, Split};
use graphferry_model::{Column, Error, Origins, Positions, Result, Role, Table, Type, Unit};
use serde::Deserialize;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::maker::Maker;
use crate::spec::{self, Spec};

const BATCH_BYTES: u64 = 2 << 20;
const BATCH_ROWS: u64 = 8192;
const MAX_ROW_BYTES: u64 = 64 << 20;
const MAX_SPLITS: u64 = 256;

struct Generated {
    table: Table,
    makers: Vec<Maker>,
    seed: u64,
    rows: u64,
    batch: u64,
}

/// Opens `generate://`.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let example = r#"generate://?rows=10&columns=[{"name":"id","type":"long"}]"#;
    if !address.host.is_empty() || !address.path.is_empty() {
        return Err(Error::usage("`generate://` takes only options").help(format!("write {example}")));
    }
    let mut options = address.options;
    let name = options.take("table")?.unwrap_or_else(|| "generated".to_owned());
    let seed = options.take("seed")?.unwrap_or_else(|| xxh3_64_with_seed(context.run.as_bytes(), 0));
    let rows: Option<u64> = options.take("rows")?;
    let (columns, data): (Option<String>, Option<String>) = (options.take("columns")?, options.take("data")?);
    options.finish()?;

    let specs: Vec<Spec> = json("columns", columns.as_deref().unwrap_or("[]"))?;
    if specs.is_empty() {
        return Err(Error::usage("`generate://` needs columns").help(format!("write {example}")));
    }
    let data = data.as_deref().map(|data| fixed_rows(data, &specs)).transpose()?;
    let mut table = Table::new(name, Role::Rows, Vec::new());
    let mut makers = Vec::new();
    for (index, spec) in specs.iter().enumerate() {
        if spec.name.is_empty() || table.column(&spec.name).is_some() {
            return Err(Error::usage(format!("generated column {} needs a name of its own", index + 1)));
        }
        let ty = spec.ty.clone().unwrap_or(Type::Text);
        let maker = match &data {
            Some(data) => spec::read(&data.iter().map(|row| row[index]).collect::<Vec<_>>(), &ty).map(Maker::Cycle),
            None => spec.maker(&ty),
        };
        makers.push(maker.map_err(|error| error.context(format_args!("generated column `{}`", spec.name)))?);
        table.columns.push(Column::new(&spec.name, ty));
    }
    let weight = makers.iter().map(Maker::weight).fold(1, u64::saturating_add);
    if weight > MAX_ROW_BYTES {
        return Err(Error::usage("a generated row could be over 64 MiB").help("give smaller lengths"));
    }
    let rows = match data {
        Some(data) if data.is_empty() => 0,
        data => rows.unwrap_or(data.map_or(10, |data| data.len() as u64)),
    };
    table.rows = Some(rows);
    let seed = xxh3_64_with_seed(table.name.as_bytes(), seed);
    Ok(Box::new(Generated { table, makers, seed, rows, batch: (BATCH_BYTES / weight).clamp(1, BATCH_ROWS) }))
}

fn json<'a, T: Deserialize<'a>>(option: &str, text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::usage(format!("option `{option}` cannot be read: {cause}")))
}

/// The rows of `data`, each with a value for every column.
fn fixed_rows<'a>(data: &'a str, specs: &[Spec]) -> Result<Vec<Vec<&'a RawValue>>> {
    let row = |(index, row): (usize, &'a RawValue)| {
        let mut named = BTreeMap::<String, &RawValue>::new();
        let values: Vec<_> = if row.get().starts_with('{') {
            named = json("data", row.get())?;
            specs.iter().map(|spec| named.remove(&spec.name).unwrap_or(RawValue::NULL)).collect()
        } else {
            json("data", row.get())?
        };
        if values.len() != specs.len() || !named.is_empty() {
            let message = format!("row {} of `data` does not fit the columns", index + 1);
            return Err(Error::usage(message).help(format!("give one value for each of the {}", specs.len())));
        }
        Ok(values)
    };
    json::<Vec<&RawValue>>("data", data)?.into_iter().enumerate().map(row).collect()
}

impl Generated {
    fn rows(&self, start: u64, end: u64, wanted: &Table) -> Result<Event> {
        let made = self.table.columns.iter().zip(&self.makers).filter(|(it, _)| wanted.column(&it.name).is_some());
        let columns = made.map(|(column, maker)| {
            let seed = xxh3_64_with_seed(&start.to_le_bytes(), xxh3_64_with_seed(column.name.as_bytes(), self.seed));
            maker.make(&column.ty.arrow(), start..end, &mut Rng::with_seed(seed))
        });
        let options = RecordBatchOptions::new().with_row_count(Some((end - start) as usize));
        let rows = RecordBatch::try_new_with_options(wanted.schema(), columns.collect::<Result<_>>()?, &options)?;
        let name = self.table.name.as_str().into();
        let origins = Origins { name, unit: Unit::Offset, positions: Positions::From(start) };
        Ok(Event::Rows { chunks: vec![Chunk { table: 0, rows, origins, bad: Vec::new() }], cursor: end.into() })
    }
}

impl Source for Generated {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        if let Some(name) = Selection::names(selections)?.into_iter().find(|name| *name != self.table.name) {
            return Err(Error::unknown("table", name, [&self.table.name]));
        }
        let length = self.rows.div_ceil(MAX_SPLITS).max(16 * self.batch);
        let splits = (0..self.rows).step_by(length as usize).map(|start| Split {
            tables: vec![self.table.name.clone()],
            spec: vec![start, start.saturating_add(length).min(self.rows)].into(),
        });
        Ok(Catalog {
            tables: vec![self.table.clone()],
            selected: vec![vec![0]; selections.len()],
            splits: splits.collect(),
            ordered: true,
            ..Catalog::default()
        })
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let start = cursor.unwrap_or(&split.spec[0]).as_u64();
        let (Some(start), Some(end), [wanted]) = (start, split.spec[1].as_u64(), tables) else {
            return Err(Error::failed("this is not a split of generated rows"));
        };
        let wanted = wanted.clone();
        let starts = (start..end).step_by(self.batch as usize);
        Ok(Box::new(starts.map(move |start| self.rows(start, start.saturating_add(self.batch).min(end), &wanted))))
    }
}
