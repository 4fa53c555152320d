//! The rows of Parquet and ORC files.

use std::fs::File;
use std::path::Path;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use serde_json::{Map, Value};

use super::float;

pub type Row = Map<String, Value>;

pub fn read_parquet(path: &Path) -> Vec<Row> {
    // Other readers see only Parquet's own types.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(File::open(path).unwrap(), options).unwrap();
    reader.build().unwrap().flat_map(|batch| rows(&batch.unwrap())).collect()
}

pub fn read_orc(path: &Path) -> Vec<Row> {
    let reader = orc_rust::ArrowReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let reader = reader.with_timestamp_precision(orc_rust::schema::TimestampPrecision::Microsecond);
    reader.build().flat_map(|batch| rows(&batch.unwrap())).collect()
}

fn rows(batch: &RecordBatch) -> Vec<Row> {
    let mut rows = vec![Row::new(); batch.num_rows()];
    for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
        for (row, value) in rows.iter_mut().zip(values(column)) {
            row.insert(field.name().clone(), value);
        }
    }
    rows
}

fn values(array: &dyn Array) -> Vec<Value> {
    const MOMENT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.6f");
    let options = FormatOptions::new()
        .with_date_format(Some("%Y-%m-%d 00:00:00.000000"))
        .with_time_format(Some("%H:%M:%S%.6f"))
        .with_timestamp_format(MOMENT)
        .with_timestamp_tz_format(MOMENT);
    let formatter = ArrayFormatter::try_new(array, &options).unwrap();
    let value = |row| match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Binary => BASE64_STANDARD.encode(array.as_binary::<i32>().value(row)).into(),
        DataType::List(_) => values(&array.as_list::<i32>().value(row)).into(),
        ty if ty.is_integer() || *ty == DataType::Boolean => formatter.value(row).to_string().parse().unwrap(),
        _ => formatter.value(row).to_string().into(),
    };
    (0..array.len()).map(value).collect()
}
