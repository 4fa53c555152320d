//! Expressions: what functions and operators give.

use std::cmp::Ordering;
use std::mem::discriminant;

use crate::standin::nebula::geography::Geography;
use crate::standin::nebula::key::hash;
use crate::standin::nebula::row::LAST_TIMESTAMP;
use crate::standin::nebula::time::{
    civil, clock_micros, day_micros, now_micros, parse_date, parse_datetime, parse_time,
};
use crate::standin::nebula::value::Value::{Bool, Empty, Float, Int, List, Map, Null, Text};
use crate::standin::nebula::value::{BAD_DATA, BAD_TYPE, NULL, Props, Value, named};

#[rustfmt::skip]
pub const FUNCTIONS: &[&str] = &[
    "datetime", "date", "time", "timestamp", "now", "duration", "ST_GeogFromText", "ST_Point", "ST_AsText",
    "toFloat", "toInteger", "toString", "toSet", "hash", "concat", "coalesce", "size", "rand32",
    "id", "tags", "labels", "properties", "src", "dst", "rank", "type", "count", "sum", "min", "max",
];

pub fn call(name: &str, arguments: &[Value]) -> Value {
    let text = |bytes| str::from_utf8(bytes).unwrap_or_default();
    match (name, arguments) {
        ("date" | "time" | "datetime" | "timestamp" | "now", _) => temporal(name, arguments).unwrap_or(BAD_DATA),
        ("duration", [Map(parts)]) => duration(parts).unwrap_or(BAD_DATA),
        ("ST_GeogFromText", [Text(wkt)]) => Geography::parse(text(wkt)).map_or(BAD_DATA, Value::Geography),
        ("ST_Point", [Float(x), Float(y)]) => {
            Geography { shape: 1, rings: vec![vec![[*x, *y]]] }.checked().map_or(BAD_DATA, Value::Geography)
        }
        ("ST_AsText", [shape @ Value::Geography(_)]) => shape.to_string().into(),
        ("toFloat", [Text(number)]) => text(number).parse().map_or(NULL, Float),
        ("toFloat", [Int(number)]) => Float(*number as f64),
        ("toInteger", [Text(number)]) => text(number).parse().map_or(NULL, Int),
        ("toInteger", [Float(number)]) => Int(*number as i64),
        ("toInteger" | "hash", [same @ Int(_)]) | ("toFloat", [same @ Float(_)]) | ("toString", [same @ Text(_)]) => {
            same.clone()
        }
        ("rand32", []) => Int(fastrand::i32(..).into()),
        ("hash", [Text(bytes)]) => Int(hash(bytes) as i64),
        ("coalesce", _) => arguments.iter().find(|value| !matches!(value, Null(_))).cloned().unwrap_or(NULL),
        (_, [Null(_) | Empty]) => NULL,
        ("toString", [value]) => value.to_string().into(),
        ("concat", _) if arguments.contains(&NULL) => NULL,
        ("concat", _) => Text(arguments.iter().flat_map(plain).collect()),
        ("toSet", [List(items)]) => Value::Set(items.clone()),
        ("size", [List(items)]) => Int(items.len() as i64),
        ("size", [Text(bytes)]) => Int(bytes.len() as i64),
        ("id", [Value::Vertex(vertex)]) => vertex.id.clone(),
        ("tags" | "labels", [Value::Vertex(vertex)]) => {
            List(vertex.tags.iter().map(|(name, _)| (**name).into()).collect())
        }
        ("properties", [Value::Vertex(vertex)]) => {
            Map(vertex.tags.iter().flat_map(|(_, props)| props.iter().cloned()).collect())
        }
        ("properties", [Value::Edge(edge)]) => Map(edge.props.clone()),
        ("src" | "dst", [Value::Edge(edge)]) => {
            if edge.forward == (name == "src") { &edge.from } else { &edge.to }.clone()
        }
        ("rank", [Value::Edge(edge)]) => Int(edge.rank),
        ("type", [Value::Edge(edge)]) => (*edge.name).into(),
        _ => BAD_TYPE,
    }
}

fn plain(value: &Value) -> Vec<u8> {
    if let Text(bytes) = value { bytes.clone() } else { value.to_string().into() }
}

fn temporal(name: &str, arguments: &[Value]) -> Option<Value> {
    let micros = match arguments {
        [] => now_micros(),
        [Text(text)] if name == "date" => parse_date(str::from_utf8(text).ok()?)?,
        [Text(text)] if name == "time" => parse_time(str::from_utf8(text).ok()?)?,
        [Text(text)] => {
            parse_datetime(str::from_utf8(text).ok()?).filter(|micros| name == "datetime" || micros % 1_000_000 == 0)?
        }
        [Int(seconds)] if name == "datetime" || name == "timestamp" => seconds.checked_mul(1_000_000)?,
        [Value::DateTime(d, t)] if name == "timestamp" => {
            day_micros(d.year.into(), d.month.into(), d.day.into())?
                + clock_micros(t.hour.into(), t.minute.into(), t.second.into(), 0)?
        }
        [Map(parts)] => {
            let part = |name, default| if let Some(Int(value)) = named(parts, name) { *value } else { default };
            let micros = part("millisecond", 0) * 1000 + part("microsecond", 0);
            day_micros(part("year", 0), part("month", 1), part("day", 1))?
                + clock_micros(part("hour", 0), part("minute", 0), part("second", 0), micros)?
        }
        _ => return None,
    };
    let ((date, time), seconds) = (civil(micros)?, micros.div_euclid(1_000_000));
    match name {
        "date" => Some(Value::Date(date)),
        "time" => Some(Value::Time(time)),
        "datetime" => Some(Value::DateTime(date, time)),
        _ => (0..=LAST_TIMESTAMP).contains(&seconds).then_some(Int(seconds)),
    }
}

fn duration(parts: &Props) -> Option<Value> {
    let mut sums = [0_i64; 3];
    for (unit, count) in parts.iter() {
        let (sum, size) = match &**unit {
            "weeks" => (0, 604_800),
            "days" => (0, 86_400),
            "hours" => (0, 3600),
            "minutes" => (0, 60),
            "seconds" => (0, 1),
            "milliseconds" => (1, 1000),
            "microseconds" => (1, 1),
            "years" => (2, 12),
            "months" => (2, 1),
            _ => return None,
        };
        let Int(count) = count else { return None };
        sums[sum] = sums[sum].wrapping_add(count.wrapping_mul(size));
    }
    Some(Value::Duration(sums[0], sums[1] as i32, sums[2] as i32))
}

pub fn attribute(owner: &Value, name: &str) -> Value {
    match (owner, name) {
        (Empty, _) => Empty,
        (Map(props), _) => named(props, name).cloned().unwrap_or(NULL),
        (Value::Vertex(vertex), _) => named(&vertex.tags, name).cloned().map_or(NULL, Map),
        (Value::Edge(edge), "_src") => edge.from.clone(),
        (Value::Edge(edge), "_dst") => edge.to.clone(),
        (Value::Edge(edge), "_rank") => Int(edge.rank),
        (Value::Edge(edge), _) => named(&edge.props, name).cloned().unwrap_or(NULL),
        _ => NULL,
    }
}

/// The order of values, with nulls last. Doubles that are very near are equal, as on the server.
pub fn compare(left: &Value, right: &Value) -> Ordering {
    match (left, right) {
        (Int(left), Float(_)) => compare(&Float(*left as f64), right),
        (Float(_), Int(right)) => compare(left, &Float(*right as f64)),
        (Float(left), Float(right)) if (left - right).abs() < 1e-8 => Ordering::Equal,
        _ => left.partial_cmp(right).unwrap_or(Ordering::Equal),
    }
}

fn are_alike(left: &Value, right: &Value) -> bool {
    matches!((left, right), (Int(_), Float(_)) | (Float(_), Int(_))) || discriminant(left) == discriminant(right)
}

pub fn operate(name: &str, operands: &[Value]) -> Value {
    match (name, operands) {
        ("[]", _) => List(operands.into()),
        ("CASE", [Bool(true), result, ..] | [result]) => result.clone(),
        ("CASE", [_, _, rest @ ..]) => operate(name, rest),
        ("IS NULL" | "IS NOT NULL", [value]) => Bool(matches!(value, Null(_)) == (name == "IS NULL")),
        ("AND", [Bool(false), _] | [_, Bool(false)]) => Bool(false),
        ("OR", [Bool(true), _] | [_, Bool(true)]) => Bool(true),
        (_, [] | [Null(_) | Empty, ..] | [_, Null(_) | Empty]) => NULL,
        ("AND" | "OR", [Bool(both), Bool(_)]) => Bool(*both),
        ("!", [Bool(value)]) => Bool(!value),
        ("==", [left, right]) => Bool(compare(left, right).is_eq()),
        ("!=" | "<>", [left, right]) => Bool(compare(left, right).is_ne()),
        ("<" | "<=" | ">" | ">=", [left, right]) if !are_alike(left, right) => NULL,
        ("<", [left, right]) => Bool(compare(left, right).is_lt()),
        ("<=", [left, right]) => Bool(compare(left, right).is_le()),
        (">", [left, right]) => Bool(compare(left, right).is_gt()),
        (">=", [left, right]) => Bool(compare(left, right).is_ge()),
        ("IN", [value, List(items)]) => Bool(items.contains(value)),
        ("at", [List(items), Int(index)]) => items.get(*index as usize).cloned().unwrap_or(Null(7)),
        ("at", [owner, Text(name)]) => attribute(owner, &String::from_utf8_lossy(name)),
        ("-", [Float(value)]) => Float(-value),
        ("-", [value]) => operate(name, &[Int(0), value.clone()]),
        ("+", [left @ Text(_), right] | [left, right @ Text(_)]) => Text([plain(left), plain(right)].concat()),
        (_, [Int(left), Int(right)]) => match name {
            "+" => left.checked_add(*right).map_or(Null(4), Int),
            "-" => left.checked_sub(*right).map_or(Null(4), Int),
            "*" => left.checked_mul(*right).map_or(Null(4), Int),
            "/" => left.checked_div(*right).map_or(Null(6), Int),
            _ => left.checked_rem(*right).map_or(Null(6), Int),
        },
        (_, [Int(left), Float(right)]) => operate(name, &[Float(*left as f64), Float(*right)]),
        (_, [Float(left), Int(right)]) => operate(name, &[Float(*left), Float(*right as f64)]),
        ("+", [Float(left), Float(right)]) => Float(left + right),
        ("-", [Float(left), Float(right)]) => Float(left - right),
        ("*", [Float(left), Float(right)]) => Float(left * right),
        ("/", [Float(left), Float(right)]) => Float(left / right),
        _ => BAD_TYPE,
    }
}
