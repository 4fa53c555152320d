//! NebulaGraph's values as JSON.

use serde_json::{Value, json};

use crate::standin::thrift::Thrift;

/// The rows of a `DataSet`.
pub fn rows(data: &Thrift) -> Vec<Vec<Value>> {
    data.at(2).items().iter().map(|row| row.at(1).items().iter().map(to_json).collect()).collect()
}

/// A `Value` in the form that [the module](super) describes.
fn to_json(value: &Thrift) -> Value {
    let Some((id, value)) = value.fields().first() else { return Value::Null };
    let int = |field| value.at(field).int();
    let date = || format!("{:04}-{:02}-{:02}", int(1), int(2), int(3));
    let time = |at| format!("{:02}:{:02}:{:02}.{:06}", int(at), int(at + 1), int(at + 2), int(at + 3));
    match (id, value) {
        (1, _) if value.int() == 0 => Value::Null,
        (1, _) => json!({"bad null": value.int()}),
        (2, Thrift::Bool(value)) => (*value).into(),
        (3, _) => value.int().into(),
        (4, Thrift::Double(value)) if value.is_finite() => (*value).into(),
        (4, Thrift::Double(value)) => value.to_string().replace("inf", "Infinity").into(),
        (5, Thrift::Binary(bytes)) => match std::str::from_utf8(bytes) {
            Ok(text) => text.into(),
            Err(_) => json!({"hex": bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()}),
        },
        (6, _) => date().into(),
        (7, _) => time(1).into(),
        (8, _) => format!("{} {}", date(), time(4)).into(),
        (12 | 14, _) => value.at(1).items().iter().map(to_json).collect(),
        (13, _) => value.at(1).pairs().iter().map(|(name, value)| (name.text(), to_json(value))).collect(),
        (16, _) => well_known_text(value).into(),
        (17, _) => json!({"months": int(3), "seconds": int(1), "microseconds": int(2)}),
        _ => panic!("ask for ids and properties, not for {value:?}"),
    }
}

fn well_known_text(geography: &Thrift) -> String {
    fn nested(shape: &Thrift) -> String {
        match (shape.get(1), shape.get(2)) {
            (Some(Thrift::Double(x)), Some(Thrift::Double(y))) => format!("{x} {y}"),
            _ => format!("({})", shape.items().iter().map(nested).collect::<Vec<_>>().join(", ")),
        }
    }
    match (geography.get(1), geography.get(2)) {
        (Some(point), _) => format!("POINT({})", nested(point.at(1))),
        (_, Some(line)) => format!("LINESTRING{}", nested(line.at(1))),
        _ => format!("POLYGON{}", nested(geography.at(3).at(1))),
    }
}
