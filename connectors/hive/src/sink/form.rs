//! Rows as a table stores them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow::datatypes::DataType;
use encoding_rs::UTF_8;
use graphferry_files::staging::{Encoder, OrcEncoder, ParquetEncoder, group_by_path};
use graphferry_model::{Column, Error, Result, Role, RowError, Table, Type, cast};

use super::limits;
use super::lines::{self, LinesEncoder};
use crate::clock::Clock;
use crate::layout::Layout;
use crate::metastore::TableRecord;
use crate::table::{self, DEFAULT_PARTITION, is_view, push_escaped};

const MAX_FOLDER_BYTES: usize = 255;
/// The width of the metastore's column for a partition's name.
const MAX_NAME_BYTES: usize = 767;

pub struct Form {
    /// Those of the files, then the partition keys.
    columns: Vec<Column>,
    /// Hive's name of each one's type.
    declared: Vec<String>,
    /// What the files hold, in the types that they have there.
    stored: Table,
    layout: Layout,
    clock: Clock,
}

pub struct Rows {
    /// What the encoder takes, with the rejects still among it.
    pub stored: RecordBatch,
    /// The other rows, by the name of their partition.
    pub partitions: BTreeMap<String, Vec<u32>>,
    pub errors: Vec<RowError>,
}

impl Form {
    /// Refuses a table that new files of ours would not be right for.
    pub fn new(record: &TableRecord, clock: Clock) -> Result<Self> {
        let help = "write to a plain table of text, Parquet or ORC, and have Hive or Spark insert its rows";
        Self::checked(record, clock).map_err(|error| error.help(help))
    }

    fn checked(record: &TableRecord, clock: Clock) -> Result<Self> {
        let refuse = |why: String| Err(Error::usage(why));
        if is_view(record) || record.kind == "MATERIALIZED_VIEW" {
            return refuse("it is a view".to_owned());
        }
        table::check(record)?;
        if record.storage.buckets > 0 || record.properties.contains_key("spark.sql.sources.schema.numBuckets") {
            return refuse("it is a bucketed table".to_owned());
        }
        let (layout, columns) = (Layout::new(record, &record.storage)?, table::columns(record)?);
        match &layout {
            Layout::Text(text) if text.quoting.is_some() => return refuse("it is stored with OpenCSVSerde".to_owned()),
            Layout::Text(text) if text.encoding != UTF_8 => {
                return refuse(format!("its text is in {}, and not in UTF-8", text.encoding.name()));
            }
            _ => {}
        }
        let declared: Vec<_> = record.storage.columns.iter().chain(&record.keys).map(|(_, ty)| ty.clone()).collect();
        let mut stored = columns[..record.storage.columns.len()].to_vec();
        for (column, declared) in stored.iter_mut().zip(&declared) {
            let is_zoned = clock.zone.is_some() && has_times(&column.ty.arrow());
            let fault = match layout {
                _ if declared.contains("local time zone") => "at all",
                Layout::Orc { .. } if !OrcEncoder::holds(&column.ty) => "in ORC",
                Layout::Parquet { .. } if is_zoned && column.ty != Type::DateTime => "with `timezone`",
                Layout::Parquet { .. } if is_zoned => {
                    column.ty = Type::Timestamp;
                    continue;
                }
                _ => continue,
            };
            return refuse(format!("its column `{}` is a {declared}, which is not written {fault}", column.name));
        }
        Ok(Self { columns, declared, stored: Table::new("", Role::Rows, stored), layout, clock })
    }

    pub fn has_keys(&self) -> bool {
        self.columns.len() > self.stored.columns.len()
    }

    /// The type that each column of `given` must have. Columns match by name, in any letter case.
    pub fn plan(&self, given: &Table, ignore_extra: bool, notes: &mut Vec<String>) -> Result<Vec<Type>> {
        let (mut types, mut is_given, table) = (Vec::new(), vec![false; self.columns.len()], &given.name);
        for Column { name, ty, .. } in &given.columns {
            let Some(index) = self.columns.iter().position(|own| own.name == name.to_lowercase()) else {
                if !ignore_extra {
                    return Err(Error::usage(format!("it has no column `{name}`"))
                        .help("rename it under `properties`, or set ignore_extra=true"));
                }
                notes.push(format!("`{table}.{name}` is left out, as the Hive table lacks it"));
                types.push(ty.clone());
                continue;
            };
            if std::mem::replace(&mut is_given[index], true) {
                return Err(Error::usage(format!("two columns would go to `{}`", self.columns[index].name)));
            }
            if !cast::is_possible(ty, &self.columns[index].ty) {
                return Err(Error::usage(format!("`{name}` is a {ty}, which cannot become {}", self.declared[index])));
            }
            types.push(self.columns[index].ty.clone());
        }
        if !is_given.contains(&true) {
            return Err(Error::usage(format!("`{table}` has none of its columns")));
        }
        for (index, Column { name, .. }) in self.columns.iter().enumerate().filter(|(index, _)| !is_given[*index]) {
            if index >= self.stored.columns.len() {
                return Err(Error::usage(format!("`{table}` lacks its partition column `{name}`"))
                    .help("give it a value under `compute`"));
            }
            notes.push(format!("`{table}` has no `{name}`, so that column is null"));
        }
        let has_times = self.stored.columns.iter().any(|column| has_times(&column.ty.arrow()));
        if has_times && self.clock.zone.is_none() && matches!(self.layout, Layout::Parquet { .. }) {
            notes.push(format!("{table}: Spark takes Parquet times for UTC; set `timezone` to the cluster's zone"));
        }
        Ok(types)
    }

    pub fn encoder(&self) -> Result<Box<dyn Encoder>> {
        Ok(match &self.layout {
            Layout::Text(text) => Box::new(LinesEncoder::new(text, &self.stored.columns)),
            Layout::Orc { .. } => Box::new(OrcEncoder::new(&self.stored.columns)),
            Layout::Parquet { .. } => Box::new(ParquetEncoder::new(&self.stored.columns)?),
        })
    }

    pub fn extension(&self) -> &'static str {
        match self.layout {
            Layout::Text(_) => ".txt",
            Layout::Orc { .. } => ".orc",
            Layout::Parquet { .. } => ".parquet",
        }
    }

    /// Takes rows with the types that [`plan`](Self::plan) gave.
    pub fn apply(&self, rows: &RecordBatch) -> Result<Rows> {
        let (mut arrays, mut errors) = (Vec::<ArrayRef>::new(), Vec::new());
        for (index, (column, declared)) in self.columns.iter().zip(&self.declared).enumerate() {
            let given = rows.schema_ref().fields().iter().position(|field| field.name().to_lowercase() == column.name);
            let nulls = || new_null_array(&column.ty.arrow(), rows.num_rows());
            let mut array = given.map_or_else(nulls, |index| rows.column(index).clone());
            let stored = self.stored.columns.get(index).filter(|_| !matches!(self.layout, Layout::Text(_)));
            let mut faults = limits::faults(&array, declared, stored.is_none() || self.clock.calendar.is_some())?;
            if let Some(zone) = self.clock.zone.filter(|_| stored.is_some_and(|stored| stored.ty != column.ty)) {
                array = limits::instants(&array, zone, &mut faults);
            }
            errors.extend(faults.into_iter().map(|fault| fault.in_column(&column.name)));
            arrays.push(array);
        }
        let keys = arrays.split_off(self.stored.columns.len());
        let mut stored = RecordBatch::try_new(self.stored.schema(), arrays)?;
        match &self.layout {
            Layout::Text(text) => {
                let lines: ArrayRef = Arc::new(lines::lines(&text.fields, &stored, &mut errors)?);
                stored = RecordBatch::try_from_iter([("line", lines)])?;
            }
            Layout::Orc { .. } => errors.extend(OrcEncoder::refusals(&stored)),
            Layout::Parquet { .. } => {}
        }
        errors.sort_by_key(|error| error.row);
        errors.dedup_by_key(|error| error.row);

        let keys: Vec<_> = keys.iter().map(lines::texts).collect();
        let partitions = group_by_path(rows.num_rows(), &mut errors, |row, name| self.partition(&keys, row, name));
        Ok(Rows { stored, partitions: partitions.into_iter().collect(), errors })
    }

    /// Puts the name of a row's partition in `name`.
    fn partition(&self, keys: &[StringArray], row: usize, name: &mut String) -> Result<(), RowError> {
        name.clear();
        for (key, texts) in self.columns[self.stored.columns.len()..].iter().zip(keys) {
            let (start, value) = (name.len(), if texts.is_null(row) { DEFAULT_PARTITION } else { texts.value(row) });
            push_escaped(name, &key.name);
            name.push('=');
            push_escaped(name, value);
            let fault = if texts.is_valid(row) && ["", DEFAULT_PARTITION].contains(&value) {
                "would read as null"
            } else if name.len() - start > MAX_FOLDER_BYTES || name.len() > MAX_NAME_BYTES {
                "is too long"
            } else {
                name.push('/');
                continue;
            };
            return Err(RowError::new(row, format!("`{value:.80}` {fault} in a partition's name")).in_column(&key.name));
        }
        name.pop();
        Ok(())
    }
}

/// All that the bytes of a file depend on.
impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.columns.iter().zip(&self.declared).try_for_each(|(column, ty)| write!(f, "{} {ty}, ", column.name))?;
        write!(f, "{:?}", self.layout)
    }
}

fn has_times(ty: &DataType) -> bool {
    match ty {
        DataType::List(item) | DataType::Map(item, _) => has_times(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| has_times(field.data_type())),
        other => matches!(other, DataType::Timestamp(..)),
    }
}
