//! A table as the metastore defines it.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use graphferry_model::{Column, Error, Result, Role, RowError, Table, Type, cast};

use crate::metastore::{Metastore, Properties, TableRecord};
use crate::options::Settings;
use crate::types;

/// The value of the partition that holds the rows with a null or empty key.
pub const DEFAULT_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct HiveTable {
    pub database: String,
    pub name: String,
    pub record: TableRecord,
    /// The columns of its files, then its partition keys.
    pub table: Table,
    /// The names of its partitions, in order. An empty one stands for a table without keys.
    pub partitions: Vec<String>,
    /// The keys of each partition.
    pub values: RecordBatch,
    /// The partitions with a key that is not of its type.
    pub invalid: Vec<RowError>,
    /// Which partitions to read, once that has been said.
    pub wanted: Option<Vec<bool>>,
}

impl HiveTable {
    pub fn new(
        (database, name): (String, String),
        record: TableRecord,
        metastore: &mut Metastore,
        settings: &Settings,
    ) -> Result<Self> {
        check(&record)?;
        let mut table = Table::new(&name, Role::Rows, columns(&record)?);
        if database != settings.database {
            (table.name, table.label) = (format!("{database}.{name}"), Some(name.clone()));
        }
        let keys = Table::new("", Role::Rows, table.columns[record.storage.columns.len()..].to_vec());
        let mut partitions = vec![String::new()];
        if !keys.columns.is_empty() {
            partitions = choose(metastore.partition_names(&database, &name)?, &keys.columns, &settings.partitions)?;
        }
        let (mut arrays, mut invalid) = (Vec::new(), Vec::new());
        for (index, key) in keys.columns.iter().enumerate() {
            let texts = partitions.iter().map(|name| values(name).nth(index).filter(|text| text != DEFAULT_PARTITION));
            let converted = cast::exact(&(Arc::new(texts.collect::<StringArray>()) as ArrayRef), &Type::Text, &key.ty);
            arrays.push(converted.array);
            invalid.extend(converted.errors);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(partitions.len()));
        let values = RecordBatch::try_new_with_options(keys.schema(), arrays, &options)?;
        Ok(Self { database, name, record, table, partitions, values, invalid, wanted: None })
    }

    /// The columns that its files hold.
    pub fn stored_columns(&self) -> &[Column] {
        &self.table.columns[..self.record.storage.columns.len()]
    }
}

/// The columns of a table's files, then its partition keys.
pub fn columns(record: &TableRecord) -> Result<Vec<Column>> {
    let columns = record.storage.columns.iter().chain(&record.keys).map(|(name, ty)| {
        let unknown = || Error::usage(format!("its column `{name}` has the type {ty}, which is not supported"));
        Ok(Column::new(name, types::parse(ty).ok_or_else(unknown)?))
    });
    columns.collect()
}

pub fn is_view(record: &TableRecord) -> bool {
    record.kind == "VIRTUAL_VIEW"
}

pub fn is_true(properties: &Properties, name: &str) -> bool {
    properties.iter().any(|(key, value)| key.eq_ignore_ascii_case(name) && value.eq_ignore_ascii_case("true"))
}

/// A refusal of something that Hive or Spark can read.
pub fn refusal(why: impl Into<String>) -> Error {
    Error::usage(why).help(
        "have Hive or Spark copy it: CREATE EXTERNAL TABLE copy STORED AS PARQUET LOCATION '…' AS SELECT * FROM …",
    )
}

/// Refuses the tables whose rows are not simply those of their files.
pub fn check(record: &TableRecord) -> Result<()> {
    let property = |name: &str| record.properties.get(name).map(|value| value.to_lowercase());
    let provider = property("spark.sql.sources.provider").filter(|provider| provider != "hive");
    let handler = record.properties.get("storage_handler");
    let is_iceberg = property("table_type").into_iter().chain(handler.cloned()).any(|name| name.contains("iceberg"));
    if is_view(record) {
        return Err(Error::usage("it is a view").help("give its SELECT as a `query:`"));
    }
    Err(refusal(match (handler, provider) {
        _ if is_true(&record.properties, "transactional") => "it is a transactional (ACID) table".to_owned(),
        _ if is_iceberg => "it is an Iceberg table".to_owned(),
        (Some(handler), _) => format!("its rows are kept by {handler}"),
        (_, Some(provider)) if provider != "parquet" && provider != "orc" => {
            format!("it is a Spark table USING {provider}")
        }
        (_, Some(_)) if record.storage.input_format.contains("SequenceFile") => {
            "Spark defined it in a form that Hive cannot read".to_owned()
        }
        (_, Some(_))
            if property("spark.sql.sources.schema.numPartCols").is_some()
                && property("spark.sql.partitionProvider").as_deref() != Some("catalog") =>
        {
            return Err(Error::usage("Spark keeps its partitions outside the metastore")
                .help("run MSCK REPAIR TABLE on it in Spark"));
        }
        _ => return Ok(()),
    }))
}

/// The partitions that match any of the given ones, each of which must match some.
fn choose(mut names: Vec<String>, keys: &[Column], given: &[Vec<(String, String)>]) -> Result<Vec<String>> {
    let matches = |name: &str, pairs: &[(String, String)]| {
        let has = |(key, value): &(String, String)| {
            keys.iter().zip(values(name)).any(|(own, own_value)| own.name == *key && own_value == *value)
        };
        pairs.iter().all(has)
    };
    names.sort();
    if let Some(pairs) = given.iter().find(|pairs| !names.iter().any(|name| matches(name, pairs))) {
        let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        return Err(Error::unknown("partition", &pairs.join("/"), &names));
    }
    names.retain(|name| given.is_empty() || given.iter().any(|pairs| matches(name, pairs)));
    Ok(names)
}

/// The values in a partition's name.
pub fn values(name: &str) -> impl Iterator<Item = String> {
    name.split('/').filter_map(|pair| Some(unescape(pair.split_once('=')?.1)))
}

pub fn unescape(value: &str) -> String {
    percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned()
}

/// Adds a key or value to a partition's name, exactly as the metastore spells it.
pub fn push_escaped(name: &mut String, text: &str) {
    for character in text.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?[\\]^{".contains(character) {
            name.push_str(percent_encoding::percent_encode_byte(character as u8));
        } else {
            name.push(character);
        }
    }
}
