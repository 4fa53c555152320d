//! Helpers for the tests that need no server.

mod checks;
mod keys;
mod recorded;
mod round_trips;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use graphferry_model::{Role, Type};

use super::*;
use crate::schema::{Kind, Label, Property, Rules, Space, VidType};
use crate::wire::Value;

fn space(vid: VidType) -> Space {
    Space { partitions: 10, replicas: 1, vid, comment: None }
}

fn property(name: &str, kind: Kind) -> Property {
    let ty = match kind {
        Kind::Bool => Type::Bool,
        Kind::Int8 => Type::Int8,
        Kind::Int16 => Type::Int16,
        Kind::Int32 => Type::Int32,
        Kind::Int64 => Type::Int64,
        Kind::Float => Type::Float32,
        Kind::Double => Type::Float64,
        Kind::Timestamp => Type::Timestamp,
        Kind::Date => Type::Date,
        Kind::Time => Type::Time,
        Kind::DateTime => Type::DateTime,
        Kind::String | Kind::FixedString(_) | Kind::Duration | Kind::Geography(_) => Type::Text,
    };
    Property { name: name.into(), kind, nullable: true, default: None, comment: None, ty }
}

fn label(role: Role, properties: Vec<Property>) -> Label {
    Label {
        role,
        name: "item".into(),
        properties,
        ttl: None,
        indexes: Vec::new(),
        comment: None,
        rules: Rules::default(),
    }
}

fn batch(columns: &[(&str, ArrayRef)]) -> RecordBatch {
    let fields: Vec<_> = columns.iter().map(|(name, array)| Type::of(array.data_type()).field(name)).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), columns.iter().map(|(_, array)| array.clone()).collect())
        .unwrap()
}

fn longs(numbers: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(arrow::array::Int64Array::from_iter_values(numbers))
}

fn texts<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(texts))
}

/// Values of a type, from their text.
fn typed(ty: &str, values: &[&str]) -> ArrayRef {
    let converted = graphferry_model::cast::exact(&texts(values), &Type::Text, &ty.parse().unwrap());
    assert_eq!(converted.errors, []);
    converted.array
}

/// What the property would get from each row of a column, or why the row is rejected.
fn stored(property: &Property, array: ArrayRef) -> Vec<Result<Value<'static>, String>> {
    let (space, label, len) = (space(VidType::Int), label(Role::Vertices, vec![property.clone()]), array.len());
    let elements =
        Elements::new(&space, &label, &batch(&[("~id", longs(0..len as i64)), (&property.name, array)])).unwrap();
    let outcome = |row| match elements.rejected.iter().find(|error| error.row == row) {
        Some(error) => {
            assert_eq!((error.column.as_ref(), elements.good.contains(&row)), (Some(&property.name), false));
            Err(error.reason.clone())
        }
        None => Ok(elements.value(row, 0).into_owned()),
    };
    (0..len).map(outcome).collect()
}

fn ngql(value: &Value) -> String {
    let mut text = Vec::new();
    literal(value, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Tells apart what `==` does not, such as the two zeros.
fn thrift(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.write(&mut bytes);
    bytes
}
